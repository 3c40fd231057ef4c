"""Decode a recording's protobuf messages, and the values and images in its observations.

Damaged data raises ValueError.
"""

from __future__ import annotations

import io
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from PIL.PngImagePlugin import PngImageFile

from ..image_order import Shape

IMAGE_SIDE = 8192  # pixels

# The fields of ML-Agents' messages that are needed. Names are bytes, so that one that is not UTF-8 can still be read.
_SCHEMA = {
    "DemonstrationMeta": ["int64 number_steps = 3"],
    "BrainParameters": [
        "repeated int64 vector_action_size = 3",
        "int64 vector_action_space_type = 6",
        "bytes brain_name = 7",
        "ActionSpec action_spec = 9",
    ],
    "ActionSpec": ["int64 num_continuous_actions = 1", "repeated int64 discrete_branch_sizes = 3"],
    "AgentInfoActionPair": ["AgentInfo agent_info = 1", "AgentAction action_info = 2"],
    "AgentInfo": ["repeated bool action_mask = 11", "repeated Observation observations = 13"],
    "AgentAction": ["repeated float continuous_actions = 6", "repeated int64 discrete_actions = 7"],
    "Observation": [
        "repeated int64 shape = 1",
        "int64 compression_type = 2",
        "bytes compressed_data = 3",
        "FloatData float_data = 4",
        "repeated int64 compressed_channel_mapping = 5",
        "repeated int64 dimension_properties = 6",
        "bytes name = 8",
    ],
    "FloatData": ["bytes data = 1"],  # packed floats, which numpy reads far faster than protobuf does
}
_PNG = re.compile(rb".+?IEND\xaeB`\x82|.+", re.DOTALL)  # ML-Agents joins one image for every three channels
_BAD_PNG = (OSError, SyntaxError, ValueError, IndexError)  # Pillow raises each of these


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="mlagents_bridge.proto", package="mlagents_bridge", syntax="proto3")
    for message, declarations in _SCHEMA.items():
        fields = file.message_type.add(name=message).field
        for declaration in declarations:
            *repeated, kind, name, _, number = declaration.split()
            typed = {"type_name": f".{file.package}.{kind}"} if kind in _SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            fields.add(name=name, number=int(number), label="LABEL_REPEATED" if repeated else "LABEL_OPTIONAL", **typed)
    return {made.DESCRIPTOR.name: made for made in message_factory.GetMessages([file]).values()}


_CLASSES = _message_classes()


def read_message(kind: str, data: bytes, start: int) -> tuple[Any, int]:
    """The message that follows its own length at `start`, and where that message ends."""
    size = 0
    for index, byte in enumerate(data[start : start + 10]):  # protobuf 3.20 has no public reader for this length
        size |= (byte & 0x7F) << (7 * index)
        end = start + index + 1 + size
        if byte < 0x80 and end <= len(data):
            try:
                return _CLASSES[kind].FromString(data[end - size : end]), end
            except DecodeError as error:
                raise ValueError("its data is damaged") from error
    raise ValueError("its data is cut short")


def image_size(observation: Any) -> tuple[int, int] | None:
    """The height and width of an observation's first PNG image, if it has one. No pixels are decoded."""
    try:
        image = PngImageFile(io.BytesIO(observation.compressed_data))
    except _BAD_PNG:
        return None
    return image.height, image.width


def read_values(steps: Sequence[Any], shape: Shape, channels_last: bool) -> np.ndarray:
    """One sensor's observations as float32 [steps, *shape]. The `shape` of an image has its channels first."""
    if any(step.shape != steps[0].shape for step in steps):
        raise ValueError("the shape changes during the recording")
    if steps[0].compression_type:
        return _read_images(steps, shape)
    if any(len(step.float_data.data) != 4 * math.prod(shape) for step in steps):
        raise ValueError("the number of values does not fit the shape")
    values = np.array([np.frombuffer(step.float_data.data, "<f4") for step in steps], np.float32)
    as_labelled = values.reshape(len(steps), *shape)
    if len(shape) != 3:
        return as_labelled
    by_pixel = values.reshape(len(steps), *shape[1:], shape[0]).transpose(0, 3, 1, 2)
    # ML-Agents 3.0 labels an uncompressed image channels first, but still fills it pixel by pixel. That was put right
    # after 4.0.0, and a recording does not name its package. Read the wrong way, a picture turns to noise.
    use_pixels = channels_last or not _roughness(as_labelled) < _roughness(by_pixel)
    return np.ascontiguousarray(by_pixel) if use_pixels else as_labelled


def _roughness(images: np.ndarray) -> float:
    """The sum of the differences between neighbouring pixels."""
    with np.errstate(all="ignore"):
        return sum(float(np.nansum(np.abs(np.diff(images, axis=axis)), dtype=np.float64)) for axis in (2, 3))


def _read_images(steps: Sequence[Any], shape: Shape) -> np.ndarray:
    if len(shape) != 3 or 0 in shape or max(shape) > IMAGE_SIDE:
        raise ValueError("the values are compressed, but the shape is not that of an image")
    channels, height, width = shape
    images = [_PNG.findall(step.compressed_data) for step in steps]
    if not 0 < len(images[0]) <= channels or any(len(each) != len(images[0]) for each in images):
        raise ValueError("the number of images does not fit the shape")
    planes = np.array([np.concatenate([_decode(image, height, width) for image in each]) for each in images])
    # The mapping gives the channel that each plane belongs to, or -1. Planes of one channel are averaged.
    mapping = list(steps[0].compressed_channel_mapping) or ((0, 0, 0) if channels == 1 else range(channels))
    owners = np.array([owner if 0 <= owner < channels else -1 for owner in mapping[: planes.shape[1]]])
    values = np.empty((len(steps), *shape), np.float32)
    for channel in range(channels):
        sources = np.flatnonzero(owners == channel)
        if not sources.size:
            raise ValueError("the images have too few channels")
        values[:, channel] = planes[:, sources].mean(axis=1, dtype=np.float32) / 255
    return values


def _decode(data: bytes, height: int, width: int) -> np.ndarray:
    """A PNG image as uint8 [3, height, width]. Unlike `Image.open`, PngImageFile tries no other format."""
    try:
        PngImageFile(io.BytesIO(data)).verify()  # decoding alone skips the checksums of the pixels
        image = PngImageFile(io.BytesIO(data))
        if image.size == (width, height) and image.mode in ("L", "LA", "RGB", "RGBA"):
            return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    except _BAD_PNG as error:
        raise ValueError("an image is damaged, or is not a PNG") from error
    raise ValueError("an image is not a grey or RGB image of the sensor's size")
