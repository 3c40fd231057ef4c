"""The network between the sensors and the actions: encoders, hidden layers and LSTM."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ....errors import ModelError
from ....spec.model import Checkpoint
from ....spec.shapes import Shape
from ....unity import contract
from ...source import Notes
from .. import agreement, layers
from ..network import Network, Vector
from ..weights import Weights
from .attention import ATTENTION, attend, layer_norm
from .images import encode_image
from .sensors import PROCESSORS, TrainedSensor

LSTM = "network_body.lstm.lstm"
_PLAIN, _CONDITIONED = (f"network_body._body_endoder.{part}" for part in ("seq_layers", "layers"))  # spelled so there
_swish = layers.TORCH["swish"]


class HiddenLayers:
    """With goal signals, a hypernetwork makes the last layer's weights from the goal."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.has_goal = bool(weights.under(f"{_CONDITIONED}."))
        prefix = _CONDITIONED if self.has_goal else _PLAIN
        self._layers = [f"{prefix}.{2 * i}" for i in range(max(len(weights.indices(f"{prefix}.")), 1))]
        self.count = len(self._layers)
        if self.has_goal and self.count == 1:
            (self.units,) = weights.shape(f"{prefix}.0.bias", 1)
            inputs = weights.shape(f"{prefix}.0.hypernet.5.bias", 1)[0] // self.units
        else:
            self.units, inputs = weights.shape(f"{prefix}.0.weight", 2)
        attention = f"{ATTENTION}.fc_out.weight"
        self.joined = inputs - (weights.shape(attention, 2)[0] if attention in weights else 0)

    def build(self, x: Vector, encoded: Mapping[int, Vector], notes: Notes) -> Vector:
        for prefix in self._layers:
            if self.has_goal and prefix == self._layers[-1]:
                x = _swish(self._conditioned(prefix, x, encoded, notes))
            else:
                x = _swish(layers.linear(self._weights, prefix, x))
        return x

    def _conditioned(self, prefix: str, x: Vector, encoded: Mapping[int, Vector], notes: Notes) -> Vector:
        weights = self._weights
        goals = _goals(encoded, weights.shape(f"{prefix}.hypernet.0.weight", 2)[1], weights.name)
        names = " and ".join(map(contract.sensor_name, goals))
        notes.note("observation-groups", f"The goal signal is {names}, since nothing else has the goal's size.")
        made = encoded[goals[0]].join(*(encoded[i] for i in goals[1:]))
        for layer in (0, 2):
            made = _swish(layers.linear(weights, f"{prefix}.hypernet.{layer}", made))
        made = layers.linear(weights, f"{prefix}.hypernet.5", layer_norm(made))
        if made.size != x.size * self.units:
            raise weights.unknown("its goal conditioning does not fit its hidden layers")
        product = x.rows_of(1, x.size).op("MatMul", made.rows_of(x.size, self.units))
        return product.rows_of(self.units) + weights.take(f"{prefix}.bias", self.units)


def _goals(encoded: Mapping[int, Vector], size: int, name: str) -> tuple[int, ...]:
    """Which sensors are goal signals is saved nowhere, so they must be the only ones that add up to `size`."""
    ways: dict[int, list[tuple[int, ...]]] = {0: [()]}  # at most two ways to each total
    for index, x in encoded.items():
        for total, found in list(ways.items()):
            if total + x.size <= size:
                ways[total + x.size] = [*ways.get(total + x.size, ()), *((*way, index) for way in found)][:2]
    if len(fitting := ways.get(size, [])) == 1:
        return fitting[0]
    either = " or ".join(" with ".join(map(contract.sensor_name, way[:10])) for way in fitting)
    why = f"For example, it could be {either}." if fitting else f"No sensors add up to its {size} values."
    raise ModelError(
        f"{name} uses goal conditioning, and does not record which sensor is the goal signal. {why}",
        "unknown-architecture",
        place=name,
        fix="Use the .onnx file that mlagents-learn exports. Its export works with torch 2.1."
        if fitting
        else "Use the sensors of training.",
    )


def encode_sensors(
    weights: Weights, net: Network, sensors: Sequence[TrainedSensor], shapes: Sequence[Shape]
) -> tuple[Vector, dict[int, Vector]]:
    """All sensors as one vector, and each image and vector by itself. Buffer sensors always come last."""
    encoded, buffers = {}, {}
    for i, (sensor, shape) in enumerate(zip(sensors, shapes, strict=True)):
        if sensor.entity is not None:
            buffers[i] = shape
            continue
        x, prefix = net.input(contract.sensor_name(i), *shape), f"{PROCESSORS}.{i}"
        encoded[i] = encode_image(weights, prefix, sensor.image, x) if sensor.image else _normalize(weights, prefix, x)
    parts = list(encoded.values())
    if buffers:
        parts.append(attend(weights, net, buffers, parts[0].join(*parts[1:]) if parts else None))
    if not parts:
        raise weights.unknown("it has no sensors")
    return parts[0].join(*parts[1:]), encoded


def normalizers(weights: Weights) -> list[str]:
    """The prefix of each vector sensor's normaliser."""
    return [key.removesuffix("running_mean") for key in weights.under(PROCESSORS) if key.endswith(".running_mean")]


def choose_normalizers(weights: Weights, stated: Checkpoint, notes: Notes) -> None:
    """Note the normalisers, or drop them if the spec says so."""
    saved = normalizers(weights)
    if not agreement.normalizer_wanted(stated, bool(saved), notes):
        weights.discard(*saved)
    elif saved:
        agreement.note_normalizer(contract.sensor_name(0), "(x - mean) / std, clipped to -5..5", notes)


def _normalize(weights: Weights, prefix: str, x: Vector) -> Vector:
    if f"{prefix}.normalizer.running_mean" not in weights:
        return x
    mean, squares = (weights.take(f"{prefix}.normalizer.running_{part}", x.size) for part in ("mean", "variance"))
    steps = layers.positive(weights.take(f"{prefix}.normalizer.normalization_steps"), weights)
    return ((x - mean) / np.sqrt(layers.positive(squares / np.maximum(steps, 1), weights))).clip(-5, 5)
