"""One sensor's recorded values as an array, the way its model input would get them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..image_order import Shape
from .png import decode_images, split_images
from .wire import Message

# Fields of ObservationProto.
SHAPE, COMPRESSION, IMAGES, FLOATS, CHANNEL_MAPPING, DIMENSION_PROPERTIES, NAME = 1, 2, 3, 4, 5, 6, 8

IMAGE_SIDE = 8192  # pixels


def read_values(steps: Sequence[Message], shape: Shape, channels_last: bool) -> np.ndarray:
    """float32 [steps, *shape], where an image's `shape` has channels first. Raises ValueError."""
    if any(step.numbers(SHAPE) != steps[0].numbers(SHAPE) for step in steps):
        raise ValueError("its shape changes during the recording")
    if steps[0].number(COMPRESSION):
        return _read_images(steps, shape)
    chunks = [step.message(FLOATS).data(1) for step in steps]
    if any(len(chunk) != 4 * math.prod(shape) for chunk in chunks):
        raise ValueError("the number of values does not fit its shape")
    values = np.frombuffer(b"".join(chunks), "<f4")
    as_labelled = values.reshape(len(steps), *shape)
    if len(shape) != 3:
        return as_labelled.astype(np.float32)
    by_pixel = values.reshape(len(steps), *shape[1:], shape[0]).transpose(0, 3, 1, 2)
    # ML-Agents 3.0 labels an uncompressed image channels first, but still fills it pixel by pixel. That was put right
    # after 4.0.0, and a recording does not name its package. Read the wrong way, a picture turns to noise.
    use_pixels = channels_last or not _roughness(as_labelled) < _roughness(by_pixel)
    return (by_pixel if use_pixels else as_labelled).astype(np.float32, order="C")


def _roughness(images: np.ndarray) -> float:
    """The difference between neighbouring pixels, in all."""
    with np.errstate(all="ignore"):
        return sum(float(np.nansum(np.abs(np.diff(images, axis=axis)), dtype=np.float64)) for axis in (2, 3))


def _read_images(steps: Sequence[Message], shape: Shape) -> np.ndarray:
    if len(shape) != 3 or 0 in shape or max(shape) > IMAGE_SIDE:
        raise ValueError("it is compressed, but its shape is not an image's")
    channels, height, width = shape
    images = [split_images(step.data(IMAGES)) for step in steps]
    if not 0 < len(images[0]) <= channels or any(len(each) != len(images[0]) for each in images):
        raise ValueError("the number of images does not fit its shape")
    planes = decode_images([image for each in images for image in each], height, width)
    planes = planes.reshape(len(steps), -1, height, width)
    # The mapping gives the channel that each plane belongs to, or -1. Planes of one channel are averaged.
    mapping = steps[0].numbers(CHANNEL_MAPPING) or ((0, 0, 0) if channels == 1 else range(channels))
    owners = np.array([owner if 0 <= owner < channels else -1 for owner in mapping[: planes.shape[1]]])
    values = np.empty((len(steps), *shape), np.float32)
    for channel in range(channels):
        sources = np.flatnonzero(owners == channel)
        if not sources.size:
            raise ValueError("its images have too few channels")
        values[:, channel] = planes[:, sources].mean(axis=1, dtype=np.float32) / 255
    return values
