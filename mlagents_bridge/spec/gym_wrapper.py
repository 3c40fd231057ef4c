"""What UnityToGymWrapper did between Unity and the policy during training."""

from __future__ import annotations

from typing import NamedTuple

from ..errors import SpecError
from .model import Agent, GymWrapper
from .shapes import Shape
from .steps import Scale, Simple, Step

_ADD_SIZES = "Add `agent.{}` to the spec, or pass --agent."


class WrapperObservation(NamedTuple):
    """One array that the wrapper hands out: an image, or the vector sensors joined. `shape` is in Unity's order."""

    sensors: tuple[int, ...]
    shape: Shape

    def steps(self, wrapper: GymWrapper) -> tuple[Step, ...]:
        scale = (Scale((255.0,), place=wrapper.place),) if wrapper.uint8_visual else ()
        turn = (Simple("channels_last", place=wrapper.place),) if wrapper.channels_last else ()
        return (*scale, *turn) if len(self.shape) == 3 else ()


def observations(wrapper: GymWrapper, sensors: tuple[Shape, ...] | None) -> list[WrapperObservation]:
    """What the policy saw, in the wrapper's order."""
    if sensors is None:
        fix = _ADD_SIZES.format("sensors")
        raise SpecError("`gym_wrapper` needs the agent's sensors.", place=wrapper.place, fix=fix)
    seen = [WrapperObservation((i,), shape) for i, shape in enumerate(sensors) if len(shape) == 3]
    if vectors := {i: shape[0] for i, shape in enumerate(sensors) if len(shape) == 1}:
        seen.append(WrapperObservation(tuple(vectors), (sum(vectors.values()),)))
    if not seen:
        problem = "UnityToGymWrapper passes on only images and vectors, and the agent has neither."
        raise SpecError(problem, place=wrapper.place, fix="Correct the sensors, or remove `gym_wrapper`.")
    return seen if wrapper.allow_multiple_obs else seen[:1]


def flattens_branches(wrapper: GymWrapper, agent: Agent) -> bool:
    """Whether the policy chose among all combinations of the agent's branches."""
    if agent.continuous and agent.branches:
        raise SpecError(
            "UnityToGymWrapper refuses an agent with both continuous and discrete actions, so this policy was trained "
            "in some other way.",
            place=wrapper.place,
            fix="Remove `gym_wrapper`, and say under `inputs` what feeds the policy.",
        )
    if wrapper.flatten_branched and agent.branches is None and not agent.continuous:
        fix = _ADD_SIZES.format("branches")
        raise SpecError("flatten_branched needs the agent's branches.", place=wrapper.place, fix=fix)
    return wrapper.flatten_branched and len(agent.branches or ()) > 1
