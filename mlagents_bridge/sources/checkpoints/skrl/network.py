"""Rebuild the network that skrl's model instantiators make from a model's section of the YAML."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....errors import ModelError, SpecError
from ....spec.model import Checkpoint
from ....spec.tree import shown, suggest
from ....text import SWITCHES, plain
from ...settings import Settings
from ...source import Notes
from ..network import Vector
from ..weights import Weights
from .expressions import ACTIVATIONS, evaluate, unsupported

_INPUTS = ("OBSERVATIONS", "STATES")
_NO_ACTIVATION = ("", "none", "identity", "linear")
_SIZE_KEYS, _BIAS_KEYS = ("out_features", "features"), ("bias", "use_bias")


@dataclass(frozen=True)
class _Layer:
    """A linear layer, or with a `size` of None a flatten, which leaves a vector as it is."""

    size: str | None
    has_bias: bool = True
    activation: str = ""


@dataclass(frozen=True)
class _Container:
    """One nn.Sequential. Its weights' names start with `prefix`, and `keys` name its input and its layers."""

    name: str
    prefix: str
    input: str
    layers: Sequence[_Layer]
    section: Settings
    keys: tuple[str, str] = ("input", "layers")


class Instantiator:
    """`model` is the section of the policy, such as models.policy."""

    def __init__(self, model: Settings, weights: Weights, stated: Checkpoint, notes: Notes) -> None:
        self._model, self._weights, self._stated, self._notes = model, weights, stated, notes
        self._before_1_3 = "net.0.weight" in weights
        shared_heads = (f"{model.keys[-1]}_layer", "mean_net.0")
        self._shared_head = next((head for head in shared_heads if f"{head}.weight" in weights), None)
        self._is_overridden = False
        if model.get("network") is None:
            self._containers, self.output = [self._from_hiddens()], self._old_output()
        else:
            self._containers, self.output = self._from_network(), _expression(model, "output", "")
        first = self._containers[0]
        if first.input not in _INPUTS:
            problem = f"is {shown(first.input)}, but only a network that starts from the whole observation can be read"
            raise unsupported(first.section, first.keys[0], problem)
        self.reads_states = first.input == "STATES"

    @property
    def is_shared(self) -> bool:
        return self._shared_head is not None

    def input_size(self) -> int:
        first = self._containers[0]
        key = next((f"{first.prefix}.{i}.weight" for i in self._weights.indices(f"{first.prefix}.")), None)
        if key is None and (self._shared_head is None or any(layer.size for layer in first.layers)):
            raise self._other_weights(first)
        return self._weights.shape(key or f"{self._shared_head}.weight", 2)[1]

    def build(self, observation: Vector) -> Vector:
        values = {self._containers[0].input: observation}
        for container in self._containers:
            x = evaluate(container.input, values, container.section, container.keys[0])
            x, position = self._sequential(container, x)
            values[container.name] = x
        if "ACTIONS" in self.output:
            values["ACTIONS"] = self._linear(container, self._shared_head or f"{container.prefix}.{position}", x)
            if not self._shared_head:  # the last container holds this layer too
                values[container.name] = values["ACTIONS"]
        if any(self._weights.under(f"{each.prefix}.") for each in self._containers):
            raise container.section.mismatch(container.keys[1], "has fewer layers than the checkpoint")
        key = "output" if self._model.get("network") else "output_activation"
        return evaluate(self.output or container.name, values, self._model, key)

    def _sequential(self, container: _Container, x: Vector) -> tuple[Vector, int]:
        """Also returns the number of modules. An activation is one too, so the weights' numbers confirm the YAML."""
        position = 0
        for layer in container.layers:
            if layer.size is not None:
                x = self._linear(container, f"{container.prefix}.{position}", x, layer.has_bias)
                if layer.size != str(x.size) and layer.size not in ("ACTIONS", "NUM_ACTIONS"):
                    problem = f"has a layer of {plain(layer.size[:20])} units, where the checkpoint has {x.size}"
                    raise container.section.mismatch(container.keys[1], problem)
                x = ACTIVATIONS[self._chosen(layer.activation)](x) if layer.activation else x
            position += 2 if layer.activation or self._before_1_3 else 1
        return x, position

    def _linear(self, container: _Container, prefix: str, x: Vector, has_bias: bool = True) -> Vector:
        weights = self._weights
        if f"{prefix}.weight" not in weights or (f"{prefix}.bias" in weights) != has_bias:
            raise self._other_weights(container)
        if (size := weights.shape(f"{prefix}.weight", 2)[1]) != x.size:
            problem = f"leads to {x.size} values where the checkpoint's {plain(prefix[:80])} takes {size}"
            raise container.section.mismatch(container.keys[1], problem)
        weight = weights.take(f"{prefix}.weight", None, x.size)
        return x.dense(weight, weights.take(f"{prefix}.bias", len(weight)) if has_bias else np.zeros(len(weight), "f4"))

    def _other_weights(self, container: _Container) -> ModelError:
        fix = (
            "Set checkpoint.config to the file of this run. If you wrote the model's class yourself, set "
            "checkpoint.activation and checkpoint.layers instead."
        )
        problem = "does not describe the layers that the checkpoint has"
        return container.section.refuse(container.keys[1], problem, fix, "mismatched-settings")

    def _chosen(self, saved: str) -> str:
        """The spec's activation takes the place of every one in the YAML's layers."""
        word = (self._stated.activation or saved).lower()
        if word not in ACTIVATIONS:
            problem = f"checkpoint.activation cannot be {shown(word)}."
            raise SpecError(problem, place=self._stated.place, fix=suggest(word, ACTIVATIONS))
        if word != saved and not self._is_overridden:
            self._is_overridden, place = True, plain(self._model.path.name)
            problem = f"{place} gives the activation {saved}, but {word} is used, as the spec says."
            fix = "To use the trainer's setting, remove checkpoint.activation."
            self._notes.warn("settings-overridden", problem, place=place, fix=fix)
        return word

    def _from_network(self) -> list[_Container]:
        items, containers = self._model.get("network"), []
        if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
            raise self._model.refuse("network", "must be a list of entries with a name, an input and layers")
        for index, item in enumerate(items):
            place = f"{'.'.join(self._model.keys)}.network[{index}]"
            section = Settings(self._model.path, {place: item}, (place,))
            only(section, "name", "input", "layers", "activations")
            name, found = section.text("name"), _layers(section, "layers", "activations")
            containers.append(_Container(name, f"{name}_container", _expression(section, "input"), found, section))
        return containers

    def _from_hiddens(self) -> _Container:
        """The settings from before skrl 1.3, which 1.3 and 1.4 also take."""
        model, prefix = self._model, "net" if self._before_1_3 else "net_container"
        if self._before_1_3 and model.get("hidden_activation") is None:
            raise model.refuse("hidden_activation", "is missing")
        found = _layers(model, "hiddens", "hidden_activation")
        return _Container(
            "net", prefix, _expression(model, "input_shape", "STATES"), found, model, ("input_shape", "hiddens")
        )

    def _old_output(self) -> str:
        model = self._model
        if _expression(model, "output_shape", "ACTIONS") != "ACTIONS":
            raise unsupported(model, "output_shape", "is not Shape.ACTIONS")
        is_left_out = "output_activation" not in model.names()
        is_tanh = self._before_1_3 and is_left_out and "categorical" not in model.text("class", "").lower()
        word = _activation(model, "output_activation", "tanh" if is_tanh else model.get("output_activation"))
        return f"{model.number('output_scale') or 1} * {word}(ACTIONS)"


def only(section: Settings, *known: str) -> None:
    """A setting that the reader does not know may change what the network computes."""
    for key in section.names():
        if key not in known and section.get(key) not in (None, "None", "false", "False"):
            raise unsupported(section, key, "is a setting that mlagents_bridge does not know")


def _expression(section: Settings, key: str, default: str | None = None) -> str:
    return section.text(key, default).replace("Shape.", "").strip()


def _layers(section: Settings, key: str, activation_key: str) -> list[_Layer]:
    """One activation stands for all the layers, the last one included."""
    items, words = section.get(key), section.get(activation_key)
    if not isinstance(items, list):
        raise section.refuse(key, "is missing" if items is None else "must be a list")
    names = [_activation(section, activation_key, word) for word in (words if isinstance(words, list) else [words])]
    if len(set(names)) <= 1:
        names = (names[:1] or [""]) * len(items)
    if len(names) != len(items):
        raise section.refuse(activation_key, f"has {len(names)} entries for {len(items)} layers")
    return [_layer(section, key, item, name) for item, name in zip(items, names, strict=True)]


def _activation(section: Settings, key: str, word: Any) -> str:
    if not isinstance(word, str | None):
        raise section.refuse(key, "must hold the names of activations")
    if word is None or word.lower() in _NO_ACTIVATION:
        return ""
    if word.lower() not in ACTIVATIONS:
        problem = f"is {shown(word)}, which is not one of {', '.join(ACTIVATIONS)}"
        fix = 'For any other name, skrl 1.3 to 2.1 apply no activation at all. To do the same, write "" there.'
        raise section.refuse(key, problem, fix, "unknown-architecture")
    return word.lower()


def _layer(section: Settings, key: str, item: Any, activation: str) -> _Layer:
    """A size, "flatten", or {linear: ...} with a size, a list or named options."""
    if isinstance(item, str):
        item = {"linear": item} if item[:1].isdigit() else {item: {}}
    kind, options = next(iter(item.items())) if isinstance(item, dict) and item else ("", None)
    if kind == "flatten" and options in ({}, []):
        return _Layer(None)
    if kind != "linear":
        raise unsupported(section, key, f"has a {shown(kind)} layer, but only linear and plain flatten can be rebuilt")
    if not isinstance(options, dict):
        options = dict(zip(("features", "bias"), options if isinstance(options, list) else [options], strict=False))
    if other := next((name for name in options if name not in (*_SIZE_KEYS, *_BIAS_KEYS, "in_features")), None):
        raise unsupported(section, key, f"has a linear layer with the unknown option {shown(other)}")
    size = next((options[name] for name in _SIZE_KEYS if name in options), None)
    bias = next((options[name] for name in _BIAS_KEYS if name in options), "true")
    if not isinstance(size, str) or not isinstance(bias, str) or bias.lower() not in SWITCHES:
        raise section.refuse(key, "has a linear layer without a proper size or bias")
    return _Layer(size.removeprefix("Shape.").removesuffix(".0"), SWITCHES[bias.lower()], activation)
