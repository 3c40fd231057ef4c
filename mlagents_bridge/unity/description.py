"""What an adapted model says of itself in its metadata."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, is_dataclass
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from .. import limits
from . import contract

CONTINUOUS, DISCRETE = "continuous", "discrete"  # the tensors of slots for actions; each branch counts as one value
STEP_KINDS = ("bounds", "normaliser", "stacking")  # what training often does outside the network
_MOST_SLOTS = 3 * limits.SLOTS  # those of a spec, and the ones that are named or left over around them
_BASE_VALUES = 13  # of a robot's sensor: two velocities, gravity, the command and the time
RATES = (0.001, 100_000)  # the fewest and the most decisions a second


@dataclass(frozen=True)
class Slot:
    """Values that belong together. `tensor` is a sensor such as "obs_0", or "continuous" or "discrete"."""

    tensor: str
    start: int
    size: int
    name: str = ""


@dataclass(frozen=True)
class Joint:
    """A joint of a robot, in radians or metres. None means that there is no limit, or that nothing gives the gain."""

    name: str
    kind: str = "hinge"  # or "slide"
    low: float | None = None
    high: float | None = None
    effort: float | None = None  # the largest torque or force
    stiffness: float | None = None
    damping: float | None = None  # of the controller; a joint's passive damping is not part of it
    pose: float = 0.0
    body: str = ""  # the link that the joint moves
    axis: tuple[float, ...] = ()  # a unit vector in that link's frame, in the robot file's axes
    passive_damping: float = 0.0  # of the joint itself; it adds to `damping`, and `effort` does not limit it
    armature: float = 0.0  # the inertia of the motor's rotor, as the joint feels it
    friction: float = 0.0  # dry friction, as a torque or force


@dataclass(frozen=True)
class Description:
    """`joints` are in the robot file's order, and there are none unless this is a robot model."""

    slots: tuple[Slot, ...] = ()
    baked_in: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    rate: float | None = None  # decisions a second
    joints: tuple[Joint, ...] = ()
    sensor_names: tuple[str, ...] = ()  # of obs_0, obs_1 and so on, images too; "" where none is known
    episode_start: Slot | None = None  # the value that tells the model of an episode's first decision
    settled: tuple[str, ...] = ()  # those of STEP_KINDS that need no adding

    @property
    def robot_values(self) -> int:
        """How many values of a robot's sensor come before the terms that the user's code supplies."""
        return _BASE_VALUES + 2 * len(self.joints)


def read_description(metadata: Mapping[str, str]) -> Description:
    """An empty description if the model has none, or a damaged one. Keys that a later release adds are ignored."""
    try:
        found: Description = _typed(Description, json.loads(metadata.get(contract.DESCRIPTION_KEY, "{}")))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return Description()
    has_possible_rate = found.rate is None or RATES[0] <= found.rate <= RATES[1]
    return found if has_possible_rate and len(found.slots) <= _MOST_SLOTS else Description()


def description_data(description: Description) -> dict[str, Any]:
    """As plain data, in which a number has one spelling whatever its Python type was."""
    return asdict(_typed(Description, asdict(description)))


def description_metadata(description: Description) -> dict[str, str]:
    return {contract.DESCRIPTION_KEY: json.dumps(description_data(description), separators=(",", ":"))}


_field_types: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def _typed(kind: Any, value: Any) -> Any:
    """Plain data as the annotated type `kind`. Raises TypeError or ValueError if it is something else."""
    parts = get_args(kind)
    if type(None) in parts:
        return None if value in (None, math.inf, -math.inf) else _typed(parts[0], value)
    if is_dataclass(kind) and isinstance(value, dict):
        fields = {name: _typed(each, value[name]) for name, each in _field_types(kind).items() if name in value}
        return kind(**fields)  # type: ignore[operator]
    if get_origin(kind) is tuple and isinstance(value, (list, tuple)):
        kinds = parts[:1] * len(value) if parts[-1] is ... else parts
        return tuple(_typed(*pair) for pair in zip(kinds, value, strict=True))
    if kind is float and math.isfinite(value):
        return float(value)
    if type(value) is kind and kind is not float:
        return value
    raise TypeError(f"{kind} was expected")
