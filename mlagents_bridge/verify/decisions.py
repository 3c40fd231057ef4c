"""Seeded observations, masks and noise that suit a policy."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .. import limits
from ..errors import LimitError
from ..graph.work import Work
from ..spec.model import EpisodeTime
from ..spec.plan import Plan, ProofHints, Range
from ..spec.steps import History
from ..unity import contract

_STEPS = 6  # decisions of each agent that has memory
_LONGEST = 256  # frames that are filled in beforehand; the older ones of a longer history are all alike
_AGES = (1, 1, 0.5, 0)  # for each agent in turn, the share of those frames that it has seen
# Wide observations reach the clips. Calm ones keep a steep policy off its bounds, where any error would be hidden.
_WIDTHS = (1, 0.3, 3, 0.05, 1, 0.15, 1, 3)
_ACTION_COPIES = 8  # the proof keeps each action in several forms, from both models
_STEP = 1e-3  # of an observation's spread: large enough to change how sums are rounded, and too small to show a curve


class Decisions(NamedTuple):
    """Arrays of [steps, agents, ...].

    Playing until a long history is full would take time that grows with the square of its length. So an agent may start
    with `ages` frames in it. Their observations are the rows of `sensors` that follow the last step.
    """

    sensors: tuple[np.ndarray, ...]
    masks: np.ndarray
    epsilon: np.ndarray
    positive: bool = False  # whether the observations were kept in 0..1
    ages: tuple[int, ...] = ()
    past_actions: np.ndarray = np.zeros(0)  # for the same frames, as [agents, frames, actions]

    @property
    def steps(self) -> int:
        return self.masks.shape[0]

    @property
    def agents(self) -> int:
        return self.masks.shape[1]

    def of(self, agents: Sequence[int]) -> Decisions:
        sensors = tuple(x[:, agents] for x in self.sensors)
        past = tuple(self.ages[i] for i in agents), self.past_actions[list(agents)]
        return Decisions(sensors, self.masks[:, agents], self.epsilon[:, agents], self.positive, *past)

    def nudged(self, seed: int, amount: float) -> Decisions:
        """Every observation moved by about its own rounding error."""
        random = SeededRandom(seed)
        moved = [x * (1 + amount * random.uniform(-1, 1, x.shape)) for x in (*self.sensors, self.epsilon)]
        return self._replace(sensors=tuple(x.astype(np.float32) for x in moved[:-1]), epsilon=moved[-1])

    def either_side(self, ranges: Sequence[Range]) -> list[Decisions]:
        """Two copies, a small step away in opposite directions. Each is also off by a rounding error of its own."""

        def stepped(sign: int) -> Decisions:
            directions, rounding = SeededRandom(0), SeededRandom(2 + sign)

            def move(x: np.ndarray, limits: Range) -> np.ndarray:
                step = sign * _STEP * np.minimum(np.abs(x), limits.spread) * directions.uniform(-1, 1, x.shape)
                return np.where(limits.whole, x, (x + step) * (1 + 2.0**-23 * rounding.uniform(-1, 1, x.shape)))

            return self._changed(ranges, move, images=True)

        return [stepped(1), stepped(-1)]

    def widened(self, ranges: Sequence[Range], factor: float) -> Decisions:
        """Vector observations that lie `factor` times as far from the middle of their range."""
        return self._changed(ranges, lambda x, at: np.where(at.whole, x, at.centre + factor * (x - at.centre)))

    def reaching(self, ranges: Sequence[Range], most: int) -> Decisions:
        """Vector observations of up to `most`, wherever the policy does not show their range."""
        random = SeededRandom(most)
        return self._changed(ranges, lambda x, at: np.where(at.known, x, random.whole(most + 1, x.shape)))

    def _changed(
        self, ranges: Sequence[Range], change: Callable[[np.ndarray, Range], np.ndarray], images: bool = False
    ) -> Decisions:
        sensors = [
            change(x.reshape(*x.shape[:2], -1).astype(float), limits).reshape(x.shape) if images or x.ndim < 5 else x
            for x, limits in zip(self.sensors, ranges, strict=True)
        ]
        return self._replace(sensors=tuple(x.astype(np.float32) for x in sensors))


def make_decisions(
    plan: Plan, hints: ProofHints, recorded: Sequence[np.ndarray] = (), positive: bool = False
) -> Decisions:
    """With `positive`, all values are in 0..1, for a policy that gives NaN for other values."""
    random = SeededRandom(0)
    frames = [s.frames for feed in plan.inputs.values() for s in feed.steps() if isinstance(s, History)]
    steps, longest = _STEPS if hints.memory else 1, max(frames, default=0)
    past = min(longest, _LONGEST) if hints.memory and longest > _STEPS - 2 else 0
    size = sum(math.prod(shape) for shape in plan.sensors)
    agents = _agents(size, steps)
    _check_size(plan, hints, steps * agents, size * (steps + past) * agents)
    sensors = [
        random_sensor(random, (steps + past, agents, *shape), limits, positive)
        for shape, limits in zip(plan.sensors, hints.ranges, strict=True)
    ]
    for sensor, real in zip(sensors, recorded, strict=False):  # half the agents replay stretches of the recording
        starts = np.linspace(0, max(len(real) - len(sensor), 0), agents // 2).astype(int)
        sensor[:, : agents // 2] = real[(starts + np.roll(np.arange(len(sensor)), -past)[:, None]) % len(real)]
    if flag := plan.episode_start:
        starts = np.zeros((steps + past, agents, 1))
        starts[0, ::2], starts[steps // 2, 1::3] = 1, 1
        if isinstance(flag, EpisodeTime):
            starts = (1 - starts) * random.uniform(0.001, 2, starts.shape)
        flagged = sensors[contract.sensor_index(flag.name) or 0]
        flagged.reshape(steps + past, agents, -1)[..., flag.start : flag.stop] = starts
    width = max((columns.stop for columns in hints.noise.values()), default=0)
    epsilon = random.normal((steps, agents, width)).astype(np.float32)
    masks, ages = random_masks(random, steps, agents, plan.branches), (past * np.resize(_AGES, agents)).astype(int)
    actions = random.uniform(0, 1, (agents, past, plan.raw_actions))
    return Decisions(tuple(sensors), masks, epsilon, positive, tuple(ages.tolist()), actions)


def _check_size(plan: Plan, hints: ProofHints, decisions: int, observed: int) -> None:
    """The proof computes every decision, and keeps its observations, inputs and actions."""
    excess = Work(decisions * hints.values, decisions * hints.multiplications).excess(limits.PROOF_DECISIONS)
    inputs, actions = sum(binding.size for binding in plan.bindings.values()), plan.raw_actions + sum(plan.choices)
    if (kept := observed + decisions * (inputs + _ACTION_COPIES * actions)) > limits.PROOF_VALUES:
        excess = f"{kept:,} stored values, which is past the limit of {limits.PROOF_VALUES:,}"
    if excess:
        raise LimitError(
            f"its {decisions} decisions need {excess}.",
            place="The comparison with the source",
            fix="Use smaller sensors or layers, fewer actions, or fewer frames in `history`.",
        )


def _agents(size: int, steps: int) -> int:
    """Fewer agents for more work. `size` is the number of values that one agent observes."""
    if steps > 1:
        return 4 if size > 2000 else 8
    return 4 if size > 30_000 else 8 if size > 2000 else 32


def random_sensor(random: SeededRandom, shape: tuple[int, ...], limits: Range, positive: bool) -> np.ndarray:
    if len(shape) == 5:
        return _images(random, shape)
    flat = (*shape[:2], len(limits.centre))
    widths = np.resize(_WIDTHS, shape[1])[:, None]
    values = limits.centre + limits.spread * widths * random.normal(flat)
    values = random.uniform(0.05, 1, flat) if positive else values
    indices = np.floor(limits.centre + (limits.spread + 0.49) * random.uniform(-1, 1, flat) + 0.5)
    values = np.where(limits.whole, indices, values).reshape(shape)
    if len(shape) == 4 and not positive:  # a buffer's unused rows are zeros
        used = random.whole(shape[2] + 1, shape[:2])
        values[np.arange(shape[2]) >= np.where(np.arange(shape[1]) % 2, used, shape[2])[..., None]] = 0
    return values.astype(np.float32)


def _images(random: SeededRandom, shape: tuple[int, ...]) -> np.ndarray:
    """Pixels in 0..1, in 256 levels. Pure noise all looks alike to a CNN, so most images have shapes in them."""
    images = np.empty(shape, np.float32)
    for step, agent in np.ndindex(*shape[:2]):
        noise, blocks = random.pixels(shape[2:]), _blocks(random, shape[2:])
        kind = (agent + 3 * step) % 8
        if kind in (0, 4):
            image = noise if kind == 0 else (noise + blocks) / 2
        elif kind in (1, 5):  # flat areas with sharp edges, then black and white ones
            image = blocks if kind == 1 else blocks > 0.5
        elif kind in (2, 6):  # a few objects on black, as in a grid, then a few single pixels
            image = blocks > 0.8 if kind == 2 else noise > 0.9
        else:  # dark, then bright
            image = 0.2 * blocks + 0.05 * noise + (0.75 if kind == 7 else 0)
        images[step, agent] = np.rint(image * 255.0) / 255
    return images


def _blocks(random: SeededRandom, shape: tuple[int, ...]) -> np.ndarray:
    """Rectangles of one colour each, between random rows and columns."""
    rows, columns = (np.searchsorted(np.sort(random.uniform(0, size, [5])), np.arange(size)) for size in shape[1:])
    return random.pixels((shape[0], 6, 6))[:, rows][:, :, columns]


def random_masks(random: SeededRandom, steps: int, agents: int, branches: Sequence[int]) -> np.ndarray:
    """Every fourth agent may do anything. The others lose about half of each branch, and never all of it."""
    masks = (random.whole(2, (steps, agents, sum(branches)))).astype(np.float32)
    for start, size in zip(np.cumsum([0, *branches]), branches, strict=False):
        np.put_along_axis(masks, start + random.whole(size, (steps, agents, 1)), 1, -1)
    masks[:, ::4] = 1
    return masks


class SeededRandom:
    def __init__(self, seed: int) -> None:
        self._source = random.Random(seed)

    def uniform(self, low: float, high: float, shape: Sequence[int]) -> np.ndarray:
        """The result is never exactly `low` or `high`."""
        bits = np.frombuffer(self._source.randbytes(4 * math.prod(shape)), "<u4").reshape(shape)
        return low + (high - low) * (bits + 0.5) / 2**32

    def whole(self, end: int, shape: Sequence[int]) -> np.ndarray:
        """0 to `end` - 1."""
        return self.uniform(0, end, shape).astype(int)

    def normal(self, shape: Sequence[int]) -> np.ndarray:
        """By the Box-Muller transform."""
        return np.sqrt(-2 * np.log(self.uniform(0, 1, shape))) * np.cos(self.uniform(0, 2 * math.pi, shape))

    def pixels(self, shape: Sequence[int]) -> np.ndarray:
        """Float32 in 0..1, in 256 levels, as a camera gives them."""
        return np.frombuffer(self._source.randbytes(math.prod(shape)), np.uint8).reshape(shape) / np.float32(255)
