"""What rsl_rl's distributions make of the MLP's output."""

from __future__ import annotations

import math

import numpy as np

from ...spec.model import Continuous, Selection
from ...spec.steps import Clip, Rescale, Simple, Step
from ..policy import Actions, Notes
from ..settings import Settings
from .network import Network, Vector
from .weights import Weights

_STDS = ("std", "distribution.std_param")
_LOG_STDS = ("log_std", "distribution.log_std_param")
_GAUSSIAN, _BY_STATE, _SQUASHED = _KINDS = (
    "GaussianDistribution",
    "HeteroscedasticGaussianDistribution",
    "SquashedGaussianDistribution",
)
_SMALLEST_STD = 1e-6


def actions_of(net: Network, weights: Weights, x: Vector, settings: Settings, actor: Settings, notes: Notes) -> Actions:
    options, clip = actor.section("distribution_cfg"), _clip(settings, notes)
    kind = _kind(actor, options)
    fixed = next((key for key in (*_STDS, *_LOG_STDS) if key in weights), None)
    if fixed is None and not settings.names():
        raise weights.unknown("it has no std, and only the training YAML says what its outputs are")
    if kind is not None and (kind == _GAUSSIAN) != (fixed is not None):
        raise actor.mismatch("distribution_cfg", f"means a {kind}, which the checkpoint's weights are not")
    if kind in (None, _GAUSSIAN):
        std = None if fixed is None else _fixed_std(weights, fixed, x.size, options)
        return Actions(Continuous((Selection(net.output("mean", x)),), std=std, then=clip), x.size)
    if x.size % 2:
        raise weights.unknown("its last layer cannot be halved into a mean and a spread")
    mean, spread = net.split(x, 2)
    outputs = (Selection(net.output("mean", mean)),)
    if kind == _SQUASHED:
        low, high = (math.log(end) for end in _range(options, math.exp(-5), math.exp(2)))
        spread = net.op("Add", net.op("Mul", net.op("Tanh", spread), (high - low) / 2), (high + low) / 2)
        steps = (Simple("tanh"), _bounds(weights, mean.size), *clip)
        return Actions(Continuous(outputs, log_std=Selection(net.output("log_std", spread)), then=steps), mean.size)
    section, key = (options, "std_type") if options.names() else (actor, "noise_std_type")
    low, high = _range(options, _SMALLEST_STD, 1e6)
    if section.choice(key, ("scalar", "log"), "scalar") == "log":
        spread = net.op("Exp", net.clip(spread, math.log(low), math.log(high)))
    else:
        spread = net.clip(spread, low, high)
    return Actions(Continuous(outputs, std=Selection(net.output("std", spread)), then=clip), mean.size)


def _kind(actor: Settings, options: Settings) -> str | None:
    """None if the settings do not say."""
    if not options.names():
        return _BY_STATE if actor.switch("state_dependent_std") else None
    name = options.text("class_name").replace(":", ".").split(".")[-1]
    kind = name if name in _KINDS else options.choice("class_name", _KINDS)
    options.only("class_name", "init_std", "std_range", "std_type", "learn_std", "action_range")
    return kind


def _range(options: Settings, low: float, high: float) -> tuple[float, float]:
    ends = options.numbers("std_range") or [low, high]
    if len(ends) != 2 or not max(ends[0], _SMALLEST_STD) <= min(ends[1], 1e30):
        raise options.refuse("std_range", "must be a low and a high number")
    return max(ends[0], _SMALLEST_STD), min(ends[1], 1e30)


def _fixed_std(weights: Weights, key: str, size: int, options: Settings) -> tuple[float, ...]:
    values = weights.take(key, size).astype(np.float64)
    if key in _LOG_STDS:
        values = np.exp(np.minimum(values, 80))
    elif not options.names():  # older versions do not clamp, and a negative std draws like a positive one
        values = np.abs(values)
    return tuple(np.clip(values, *_range(options, _SMALLEST_STD, 1e6)).tolist())


def _bounds(weights: Weights, size: int) -> Rescale:
    scale, offset = (
        weights.take(key, *[size] * len(weights.shape(key)[:1])).astype(np.float64) + np.zeros(size)
        for key in ("distribution.range_scale", "distribution.range_offset")
    )
    return Rescale(tuple((offset - scale).tolist()), tuple((offset + scale).tolist()))


def _clip(settings: Settings, notes: Notes) -> tuple[Step, ...]:
    limit = settings.number("clip_actions") or math.inf
    if limit == math.inf:
        notes.note(
            "action-bounds", "Actions are not clipped, as in training. A clip step in continuous.then does that."
        )
        return ()
    notes.note("action-bounds", f"Actions are clipped to -{limit:g}..{limit:g} ({settings.place('clip_actions')}).")
    return (Clip((-limit,), (limit,)),)
