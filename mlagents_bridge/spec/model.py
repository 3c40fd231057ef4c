"""A spec as frozen data. None, or an empty collection, means that the key was left out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..unity.description import Joint, Slot
from ..unity.targets import Target
from .robot import Robot
from .steps import Numbers, Placed, Step

PREVIOUS_ACTION = "previous_action"
KINDS = ("logits", "probabilities", "q_values", "quantiles", "indices")


@dataclass(frozen=True)
class Selection(Placed):
    """`name`, or `name[start:stop]` of one agent's flattened values."""

    name: str
    start: int | None = None
    stop: int | None = None

    @property
    def whole(self) -> bool:
        return self.start is None and self.stop is None

    def __str__(self) -> str:
        ends = ":".join("" if end is None else str(end) for end in (self.start, self.stop))
        return self.name if self.whole else f"{self.name}[{ends}]"


@dataclass(frozen=True)
class EpisodeTime(Selection):
    """An `episode_start` that is the time since the episode began, and so is 0 where a flag would be 1."""


@dataclass(frozen=True)
class Feed(Placed):
    """What one input of the policy gets: a constant, or `parts` and then the steps.

    One part keeps its shape. Several are flattened and joined. A Selection here names `obs_N`, `action_masks`,
    `previous_action`, or `epsilon` (standard normal noise; zeros for the greedy action).
    """

    parts: tuple[Selection | Feed, ...] = ()
    then: tuple[Step, ...] = ()
    constant: Numbers | None = None

    def selections(self) -> Iterator[Selection]:
        for part in self.parts:
            yield from part.selections() if isinstance(part, Feed) else (part,)

    def steps(self) -> Iterator[Step]:
        for part in self.parts:
            if isinstance(part, Feed):
                yield from part.steps()
        yield from self.then


@dataclass(frozen=True)
class Agent(Placed):
    """Unity's side: the shapes of `obs_0`, `obs_1`, ..., and the actions."""

    sensors: tuple[tuple[int, ...], ...] | None = None
    continuous: int | None = None
    branches: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Continuous(Placed):
    """`outputs` is the key `from`. `deterministic` is for a policy that has a greedy output of its own."""

    outputs: tuple[Selection, ...] = ()
    std: Selection | Numbers | None = None
    log_std: Selection | Numbers | None = None
    then: tuple[Step, ...] = ()
    deterministic: tuple[Selection, ...] = ()


@dataclass(frozen=True)
class Discrete(Placed):
    """`outputs` is the key `from`, and `kind` one of KINDS."""

    outputs: tuple[Selection, ...] = ()
    kind: str | None = None
    flattened: bool = False


@dataclass(frozen=True)
class Checkpoint(Placed):
    """What a checkpoint does not record. `normalize` is a switch, or the path of saved statistics."""

    config: Path | None = None
    activation: str | None = None
    normalize: bool | Path | None = None
    observation_key: str | None = None
    layers: tuple[str, ...] | None = None


@dataclass(frozen=True)
class GymWrapper(Placed):
    """The options of the UnityToGymWrapper that the policy was trained through."""

    uint8_visual: bool = False
    flatten_branched: bool = False
    allow_multiple_obs: bool = False
    channels_last: bool = False  # mlagents-envs before 1.0 gave images as height, width, channels


@dataclass(frozen=True)
class Spec(Placed):
    """How a policy meets a Unity agent. Make one with `Spec.load`; the fields are not a public interface."""

    target: Target | None = None
    agent: Agent = field(default_factory=Agent)
    agent_file: Path | None = None  # `agent:` as a path
    inputs: Mapping[str, Feed] = field(default_factory=dict)
    memory: Mapping[str, Selection] = field(default_factory=dict)
    episode_start: Selection | None = None
    sample: bool | None = None
    continuous: Continuous | None = None
    discrete: Discrete | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    gym_wrapper: GymWrapper | None = None
    rate: float | None = None  # decisions a second in training
    slots: tuple[Slot, ...] = ()
    robot: Robot | None = None
    joints: tuple[Joint, ...] = ()  # of the robot, once `robot` has been turned into the other keys
    is_shipped: bool = field(default=False, compare=False)  # a shipped spec or an unchanged copy, which no user wrote

    @staticmethod
    def load(given: Spec | Mapping[str, Any] | str | os.PathLike[str] | None) -> Spec:
        """Read a spec from a path, the name of a shipped spec, or a dictionary in the file's form."""
        from .loader import load_spec

        return load_spec(given)
