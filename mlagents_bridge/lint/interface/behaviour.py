"""What shows only when the model runs: masks that are not obeyed, and agents that affect each other."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...unity import contract
from ..faults import ALL, BARRACUDA_2_0, Effect, Fault, may, will
from ..model_view.ports import Ports, at_input, at_output
from ..model_view.trial import NotRun, Trial

_MASKED_ROWS = 24  # rows that are tried with one action left; wider branches are sampled evenly
_FORBIDDEN = may(
    "the agent can take actions that WriteDiscreteActionMask forbids. ML-Agents leaves masking to the model."
)


def greedy_noise(ports: Ports) -> Iterator[Fault]:
    noisy = ports.graph.random | ports.graph.from_values([ports.inputs.get(contract.EPSILON, contract.EPSILON)])
    for name in (contract.GREEDY_CONTINUOUS, contract.GREEDY_DISCRETE):
        if ports.outputs.get(name) in noisy:
            effect = may("the agent acts at random even with Deterministic Inference on.")
            yield Fault("deterministic-random", ALL - BARRACUDA_2_0, effect, "it depends on noise.", at_output(name))


def _masks_are_read(ports: Ports) -> bool:
    masked = ports.graph.from_values([ports.inputs[contract.ACTION_MASKS]])
    return any(ports.outputs[name] in masked for name in ports.played)


def unread_masks(ports: Ports) -> Iterator[Fault]:
    has_choice = max(ports.branches or (2,)) > 1
    if ports.chooses and has_choice and contract.ACTION_MASKS in ports.inputs and not _masks_are_read(ports):
        yield Fault("masks-ignored", ALL, _FORBIDDEN, "no action depends on it.", at_input(contract.ACTION_MASKS))


def in_play(ports: Ports) -> Iterator[Fault]:
    if not ports.wrapped:
        return
    try:
        trial = Trial(ports)
        yield from _mixed_agents(ports, trial)
        yield from _disobeyed_masks(ports, trial)
    except NotRun as reason:
        what = f"whether it obeys masks and keeps agents apart was not tested, because {reason}."
        yield Fault("not-run", ALL, Effect("note", ""), what, fix="")


def _mixed_agents(ports: Ports, trial: Trial) -> Iterator[Fault]:
    """Give one agent other inputs, and see whether another agent's results move."""
    steady = [name for name in ports.played if ports.outputs[name] not in ports.graph.random]
    feeds = trial.feeds()
    before = trial.run(feeds)
    for row in range(trial.rows if trial.rows > 1 else 0):
        changed, others = trial.feeds(), np.arange(trial.rows) != row
        for name, array in changed.items():
            rows = others if array.shape[:1] == (trial.rows,) else ...
            array[rows] = feeds[name][rows]
        after = trial.run(changed)
        for name in steady:
            by_agent = before[name].shape == after[name].shape and after[name].shape[:1] == (trial.rows,)
            if by_agent and not np.allclose(before[name][others], after[name][others], 1e-4, 1e-4, equal_nan=True):
                what = "one agent's values change when only another agent's inputs do."
                effect = will("agents that decide together disturb each other, with no message.")
                yield Fault("agents-mixed", ALL, effect, what, at_output(name))


def _disobeyed_masks(ports: Ports, trial: Trial) -> Iterator[Fault]:
    """Leave one action in each branch, and see whether it is the one chosen."""
    width = (ports.declared(contract.ACTION_MASKS) or ())[1:]
    fitting = [sizes for sizes in (ports.agent.branches, ports.branches) if sizes and width == (sum(sizes),)]
    if not fitting or min(fitting[0]) < 1 or not _masks_are_read(ports):
        return
    sizes = np.array(fitting[0])
    starts = np.cumsum(sizes) - sizes
    for first in range(0, _MASKED_ROWS, trial.rows):
        turns = np.arange(first, first + trial.rows)[:, None]
        left = np.where(sizes > _MASKED_ROWS, turns * (sizes - 1) // (_MASKED_ROWS - 1), turns % sizes)
        feeds = trial.feeds()
        feeds[contract.ACTION_MASKS][:] = 0
        np.put_along_axis(feeds[contract.ACTION_MASKS], left + starts, 1, axis=1)
        results = trial.run(feeds)
        for name in (contract.DISCRETE, contract.GREEDY_DISCRETE):
            chosen = results.get(name, np.zeros(0))
            if ports.is_old and chosen.shape == (trial.rows, sizes.sum()) and fitting[0] == ports.agent.branches:
                chosen = np.stack([scores.argmax(1) for scores in np.split(chosen, starts[1:], axis=1)], axis=1)
            if chosen.size == left.size and (chosen.reshape(left.shape) != left).any():
                what = "with one action allowed in each branch, it chose a forbidden one."
                yield Fault("masks-ignored", ALL, _FORBIDDEN, what, at_output(name))


RULES = (greedy_noise, unread_masks, in_play)
