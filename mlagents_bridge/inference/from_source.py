"""Fill in what the source itself knows: a checkpoint's actions, memory and images, or a module's inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from ..errors import SpecError
from ..report import Finding, warning
from ..sources.source import ModuleExport, Source, TrainedActions
from ..spec import pairing
from ..spec.gym_wrapper import flattens_branches
from ..spec.model import PREVIOUS_ACTION, Agent, Continuous, Discrete, Feed, Selection, Spec
from ..spec.steps import Clip, Normalize, Offset, Reorder, Rescale, Scale, Simple, Step
from ..text import quoted
from ..unity import contract
from .sensors import with_feeds


def with_source(spec: Spec, source: Source, findings: list[Finding]) -> Spec:
    findings += _repeated_steps(source, spec)
    wrapper, ports, images = spec.gym_wrapper, source.model.inputs, source.notes.pixels | source.notes.grids
    if wrapper and flattens_branches(wrapper, spec.agent):
        spec = replace(spec, discrete=replace(spec.discrete or Discrete(place=wrapper.place), flattened=True))
    if source.module:
        own = {name: Selection(output) for name, output in source.memory.items()}
        return _with_module(replace(spec, memory={**spec.memory, **own}), source.module)
    if source.actions:
        spec = _with_checkpoint(spec, source, source.actions)
    if source.sensors:
        feeds = {contract.sensor_name(i): pairing.sensor_feed([i]) for i in range(len(source.sensors))}
        spec = replace(with_feeds(spec, feeds), agent=replace(spec.agent, sensors=source.sensors))
    if wrapper:
        spec = with_feeds(spec, pairing.by_gym_wrapper(spec, wrapper, ports, images, findings))
    spec = with_feeds(spec, pairing.by_image(spec, ports, images, findings))
    return _with_previous_action(spec, source, findings)


def _with_module(spec: Spec, module: ModuleExport) -> Spec:
    """The distributions that a module returns say what its actions are, unless the spec names an output."""
    spec = replace(with_feeds(spec, module.feeds), agent=replace(spec.agent, sensors=module.sensors))
    continuous, discrete, found = spec.continuous or Continuous(), spec.discrete or Discrete(), module.distributions
    if continuous.outputs or discrete.outputs:
        return spec
    if found.continuous:
        std = found.continuous.std if continuous.std is None and continuous.log_std is None else continuous.std
        spec = replace(spec, continuous=replace(continuous, outputs=found.continuous.outputs, std=std))
    if found.discrete:
        agent = replace(spec.agent, branches=found.branches) if spec.agent.branches is None else spec.agent
        discrete = replace(discrete, outputs=found.discrete.outputs, kind=discrete.kind or found.discrete.kind)
        spec = replace(spec, agent=agent, discrete=discrete)
    return spec


def _with_checkpoint(spec: Spec, source: Source, actions: TrainedActions) -> Spec:
    agent, memory = _agent(spec, actions, source.name), {name: Selection(x) for name, x in source.memory.items()}
    for name, output in spec.memory.items():
        if memory.get(name) != output:
            raise SpecError(f"memory comes from {source.name} itself.", place=output.place, fix="Remove `memory`.")
    inputs = {
        name: replace(feed, then=feed.then[:-1]) if name in source.keeps_history else feed
        for name, feed in spec.inputs.items()
    }
    continuous = _continuous(spec.continuous, actions.continuous, source.name)
    discrete = _discrete(spec.discrete, actions.discrete, source.name)
    spec = replace(spec, sample=actions.sample if spec.sample is None else spec.sample)
    return replace(spec, agent=agent, inputs=inputs, memory=memory, continuous=continuous, discrete=discrete)


def _agent(spec: Spec, actions: TrainedActions, name: str) -> Agent:
    agent, branches, stated = spec.agent, actions.branches, list(spec.agent.branches or ())
    is_product = bool(stated) and branches == (math.prod(stated),)
    if spec.discrete and spec.discrete.flattened and branches:
        if not is_product:
            raise SpecError(
                f"the actions are flattened, but {name} has the branches {list(branches)} and the agent has {stated}.",
                place=spec.discrete.place,
                fix="Give `agent.branches` sizes whose product is the size of the policy's one branch.",
            )
        branches = tuple(stated)
    other = "use the checkpoint that was trained on this agent."
    orders = [step.order for step in (spec.continuous.then if spec.continuous else ()) if isinstance(step, Reorder)]
    size = len(orders[-1]) if orders and actions.size else actions.size
    if agent.continuous not in (None, size):
        after = " after the `reorder` step" if size != actions.size else ""
        problem = f"the agent has {agent.continuous} continuous actions, but {name} has {size}{after}."
        raise SpecError(problem, place=agent.place, fix=f"Set Continuous Actions to {size}, or {other}")
    if agent.branches not in (None, branches):
        fix = f"Change the agent's branches, or {other}"
        if is_product:
            fix = "If they were flattened for training, add `actions: {discrete: {flattened: true}}`."
        problem = f"the agent has the branches {stated}, but {name} has {list(branches)}."
        raise SpecError(problem, place=agent.place, fix=fix)
    return replace(agent, continuous=size, branches=branches)


def _continuous(stated: Continuous | None, own: Continuous | None, name: str) -> Continuous | None:
    if stated is None:
        return own
    if own is None:
        raise SpecError(f"{name} has no continuous actions.", place=stated.place, fix="Remove `actions.continuous`.")
    if stated.outputs not in ((), own.outputs) or stated.deterministic:
        fix = "Remove `from` under `actions.continuous`. Under `then`, keep only what the environment did to them."
        raise SpecError(f"the actions come from {name} itself.", place=stated.place, fix=fix)
    spread = own if stated.std is None and stated.log_std is None else stated
    return replace(own, std=spread.std, log_std=spread.log_std, then=own.then + stated.then, place=stated.place)


def _discrete(stated: Discrete | None, own: Discrete | None, name: str) -> Discrete | None:
    if stated is None:
        return own
    if own is None:
        raise SpecError(f"{name} has no discrete actions.", place=stated.place, fix="Remove `actions.discrete`.")
    if stated.outputs not in ((), own.outputs) or stated.kind not in (None, own.kind):
        fix = "Remove `from` and `kind` under `actions.discrete`."
        raise SpecError(f"the actions come from {name} itself, as {own.kind}.", place=stated.place, fix=fix)
    return replace(stated, outputs=own.outputs, kind=own.kind)


def _with_previous_action(spec: Spec, source: Source, findings: list[Finding]) -> Spec:
    """Memory keeps the action before any step, so the framework's own clip or tanh is done again on the way back."""
    uses = [part for feed in spec.inputs.values() for part in feed.selections() if part.name == PREVIOUS_ACTION]
    if not source.actions or not source.own_steps or not uses:
        return spec
    size = source.actions.size

    def wired(part: Selection | Feed) -> Selection | Feed:
        if isinstance(part, Feed):
            return within(part)
        if part.name != PREVIOUS_ACTION:
            return part
        columns = tuple(range(size)[part.start : part.stop])
        if not columns or max(abs(end or 0) for end in (part.start, part.stop)) > size:
            return part  # a bad slice, which is explained later
        cut = () if part.whole else (Reorder(columns, place=part.place),)
        return Feed((Selection(PREVIOUS_ACTION, place=part.place),), (*source.own_steps, *cut), place=part.place)

    def within(feed: Feed) -> Feed:
        return replace(feed, parts=tuple(map(wired, feed.parts)))

    if not all(map(_keeps_zero, source.own_steps)):
        problem = (
            "previous_action is not zero at an episode's first decision. The model starts it at zero and then applies "
            "the policy's action bounds, which move it."
        )
        fix = "If it was zero in training, let the agent observe its own last action instead."
        findings.append(warning("first-previous-action", problem, place=uses[0].place, fix=fix))
    return replace(spec, inputs={name: within(feed) for name, feed in spec.inputs.items()})


def _keeps_zero(step: Step) -> bool:
    if isinstance(step, Offset):
        return not any(step.amount)
    if isinstance(step, Clip):
        return max(step.low) <= 0 <= min(step.high)
    return not isinstance(step, Rescale) or step.low == tuple(-high for high in step.high)


def _repeated_steps(source: Source, spec: Spec) -> Iterator[Finding]:
    """Steps of the user's that the graph or the framework carries out already."""

    def twice(step: Step, what: str) -> Finding:
        problem = f"{what} already, so this step does it a second time."
        return warning("repeated-step", problem, place=step.place, fix="Remove the step.")

    for name, feed in spec.inputs.items():
        for step in feed.steps():
            if isinstance(step, Normalize) and name in source.notes.normalized:
                yield twice(step, f"{quoted(name)} is normalised with the checkpoint's statistics")
            if isinstance(step, Scale) and set(step.factor) == {255} and name in source.notes.pixels:
                yield twice(step, f"the pixels of {quoted(name)} are scaled to 0..255")
    for step in spec.continuous.then if spec.continuous else ():
        if step == Simple("tanh") and step in source.own_steps:
            yield twice(step, "the action goes through tanh")
        if isinstance(step, Rescale) and any(isinstance(done, Rescale) for done in source.own_steps):
            yield twice(step, "the action is rescaled to its bounds")
