"""ML-Agents' five visual encoders. In every release they take the channels first, and flatten in that order."""

from __future__ import annotations

import math
from typing import NamedTuple

from ....spec.shapes import Shape
from .. import layers
from ..network import Vector
from ..weights import Weights

_swish, _leaky_relu = layers.TORCH["swish"], layers.TORCH["leaky_relu"]


class _Window(NamedTuple):
    """A convolution without padding, or one of resnet's poolings."""

    channels: int
    kernel: int
    stride: int


_WINDOWS = {
    "simple": (_Window(16, 8, 4), _Window(32, 4, 2)),
    "nature_cnn": (_Window(32, 8, 4), _Window(64, 4, 2), _Window(64, 3, 1)),
    "match3": (_Window(35, 3, 1), _Window(144, 3, 1)),
    "resnet": (_Window(16, 3, 2), _Window(32, 3, 2), _Window(32, 3, 2)),
    "fully_connected": (),
}


class VisualEncoder(NamedTuple):
    """`kind` is its vis_encode_type. Its last layer makes `size` values of `flat`."""

    kind: str
    channels: int | None  # fully_connected does not show them
    size: int
    flat: int

    def fits(self, shape: Shape) -> bool:
        if len(shape) != 3 or self.channels not in (None, shape[0]):
            return False
        for channels, kernel, stride in _WINDOWS[self.kind]:
            shape = (channels, *(max((side - kernel) // stride + 1, 0) for side in shape[1:]))
        return math.prod(shape) == self.flat

    def describe(self) -> str:
        if self.channels is None:
            return f"an image of {self.flat} values"
        windows = _WINDOWS[self.kind]
        low = high = math.isqrt(self.flat // windows[-1].channels)
        for _, kernel, stride in reversed(windows):
            low, high = (low - 1) * stride + kernel, high * stride + kernel - 1
        if not self.fits((self.channels, low, low)):
            return f"a {self.channels}-channel image that is not square"
        side = low if low == high else f"{low} to {high}"
        return f"a {self.channels}-channel image ({side} pixels wide, if it is square)"


def find_encoder(weights: Weights, prefix: str) -> VisualEncoder | None:
    """None if the sensor is no image. The strides are not saved, so only ML-Agents' own layers are accepted."""
    if f"{prefix}.sequential.0.weight" in weights:
        channels = weights.shape(f"{prefix}.sequential.0.weight", 4)[1]
        return VisualEncoder("resnet", channels, *weights.shape(f"{prefix}.dense.weight", 2))
    if f"{prefix}.dense.0.weight" not in weights:
        return None
    kernels: list[Shape] = []
    while (key := f"{prefix}.conv_layers.{2 * len(kernels)}.weight") in weights:
        kernels.append(weights.shape(key, 4))
    found = [(shape[0], shape[2]) for shape in kernels]
    for kind, windows in _WINDOWS.items():
        if kind != "resnet" and found == [window[:2] for window in windows]:
            size, flat = weights.shape(f"{prefix}.dense.0.weight", 2)
            return VisualEncoder(kind, kernels[0][1] if kernels else None, size, flat)
    raise weights.unknown(f"its visual encoder is none of {', '.join(_WINDOWS)}")


def encode_image(weights: Weights, prefix: str, encoder: VisualEncoder, x: Vector) -> Vector:
    if encoder.kind == "resnet":
        x = _resnet(weights, f"{prefix}.sequential", x)
        return layers.linear(weights, f"{prefix}.dense", x.rows_of(encoder.flat)).op("Relu")
    for i, window in enumerate(_WINDOWS[encoder.kind]):
        x = _leaky_relu(_convolve(weights, f"{prefix}.conv_layers.{2 * i}", x, window))
    return _leaky_relu(layers.linear(weights, f"{prefix}.dense.0", x.rows_of(encoder.flat)))


def _resnet(weights: Weights, prefix: str, x: Vector) -> Vector:
    for i, (channels, kernel, stride) in enumerate(_WINDOWS["resnet"]):
        same = _Window(channels, 3, 1)
        x = _convolve(weights, f"{prefix}.{4 * i}", x, same, pad=1)
        x = x.op("MaxPool", kernel_shape=[kernel] * 2, strides=[stride] * 2)
        for block in (4 * i + 2, 4 * i + 3):
            inner = _convolve(weights, f"{prefix}.{block}.layers.1", _swish(x), same, pad=1)
            x = x + _convolve(weights, f"{prefix}.{block}.layers.3", _swish(inner), same, pad=1)
    return _swish(x)


def _convolve(weights: Weights, prefix: str, x: Vector, window: _Window, pad: int = 0) -> Vector:
    channels, kernel, stride = window
    weight = weights.take(f"{prefix}.weight", channels, x.size, kernel, kernel)
    bias = weights.take(f"{prefix}.bias", channels)
    return x.op("Conv", weight, bias, size=channels, strides=[stride] * 2, pads=[pad] * 4)
