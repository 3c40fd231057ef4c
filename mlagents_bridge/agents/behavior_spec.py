"""Read the BehaviorSpec of mlagents-envs. Only its attributes are used, so that package need not be installed."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from ..errors import AgentError
from ..text import reason
from ..unity.contract import sensor_name
from .behavior import Behavior, Sensor, split_team
from .image_order import channels_first, settle_image_order


class ObservationSpec(Protocol):
    @property
    def shape(self) -> Sequence[int]: ...


class ActionSpec(Protocol):
    @property
    def continuous_size(self) -> int: ...
    @property
    def discrete_branches(self) -> Sequence[int]: ...


@runtime_checkable
class BehaviorSpec(Protocol):
    @property
    def observation_specs(self) -> Sequence[ObservationSpec]: ...
    @property
    def action_spec(self) -> ActionSpec: ...


def behavior_from_spec(name: str, behavior_spec: BehaviorSpec) -> Behavior:
    """The behavior with images as [channels, height, width]. `name` loses its "?team=0"."""
    try:
        specs = list(behavior_spec.observation_specs)
        shapes = [tuple(int(size) for size in spec.shape) for spec in specs]
        continuous = int(behavior_spec.action_spec.continuous_size)
        branches = tuple(int(size) for size in behavior_spec.action_spec.discrete_branches)
    except (AttributeError, TypeError, ValueError) as error:
        raise AgentError(
            f"The agent is a {type(behavior_spec).__name__}, not a BehaviorSpec of mlagents-envs ({reason(error)}).",
            fix="Call env.reset(), and then pass env.behavior_specs[name].",
        ) from error
    last, findings = settle_image_order(shapes, *_image_evidence(behavior_spec))
    sensors = tuple(
        Sensor(str(getattr(spec, "name", "") or sensor_name(index)), channels_first(shape) if last else shape)
        for index, (spec, shape) in enumerate(zip(specs, shapes, strict=True))
    )
    name, teams = split_team(name)
    return Behavior(name, sensors, continuous, branches, findings=findings, teams=teams)


def images_come_last(behavior_spec: BehaviorSpec) -> bool:
    """Whether the environment gives its images as [height, width, channels]."""
    shapes = [tuple(spec.shape) for spec in behavior_spec.observation_specs]
    return settle_image_order(shapes, *_image_evidence(behavior_spec))[0]


def without_team(name: str) -> str:
    return split_team(name)[0]


def _image_evidence(behavior_spec: BehaviorSpec) -> tuple[list[tuple[int, ...]], bool]:
    """Each sensor's dimension properties, and whether the package is a 0.x one, which puts channels last."""
    properties = [
        tuple(int(flag) for flag in getattr(spec, "dimension_property", None) or ())
        for spec in behavior_spec.observation_specs
    ]
    package = sys.modules.get(type(behavior_spec).__module__.partition(".")[0])
    is_mlagents = getattr(package, "__name__", "") == "mlagents_envs"
    return properties, is_mlagents and str(getattr(package, "__version__", "")).startswith("0.")
