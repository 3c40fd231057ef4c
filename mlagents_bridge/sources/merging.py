"""Join what a checkpoint knows with the user's spec."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from ..errors import SpecError
from ..graph.loading import prepare
from ..report import Finding
from ..spec.model import Agent, Continuous, Discrete, Selection, Spec
from ..spec.steps import Clip, Normalize, Rescale, Scale, Simple, Step
from ..text import plain, quoted
from .feedback import wire_previous_action
from .gym_wrapper import wire_actions, wire_inputs
from .pixels import wire_pixels
from .policy import Policy
from .source import Source


def merge(policy: Policy, spec: Spec) -> Source:
    model = prepare(policy.proto, policy.name)
    findings = (*policy.notes.findings, *_repeats(policy, spec), *_narrowing(policy, spec))
    spec = wire_actions(spec)
    inputs = {
        name: replace(feed, then=feed.then[:-1]) if name in policy.drops_history else feed
        for name, feed in spec.inputs.items()
    }
    spec = replace(
        spec,
        agent=_agent(policy, spec),
        inputs=inputs,
        memory=_memory(policy, spec),
        continuous=_continuous(policy, spec.continuous),
        discrete=_discrete(policy, spec.discrete),
    )
    spec, wiring = wire_inputs(spec, model.inputs, ready=policy.notes.pixels)
    spec, order = wire_pixels(spec, model.inputs, policy.notes.pixels)
    spec, feedback = wire_previous_action(spec, policy.actions)
    findings = (*findings, *wiring, *order, *feedback)
    own_steps = len(policy.actions.continuous.then) if policy.actions.continuous else 0
    files = tuple(policy.notes.files)
    return Source(model, spec, policy.description, findings, files, policy.predict, own_steps, is_checkpoint=True)


def _agent(policy: Policy, spec: Spec) -> Agent:
    agent, actions, name = spec.agent, policy.actions, plain(policy.name)
    branches = actions.branches
    if spec.discrete and spec.discrete.flattened and branches:
        if not agent.branches or branches != (math.prod(agent.branches),):
            raise SpecError(
                f"{spec.discrete.place}: flattened actions need agent.branches whose product is the one branch of "
                f"{name}. The policy has {list(branches)} and the agent {list(agent.branches or ())}."
            )
        branches = agent.branches
    if agent.continuous not in (None, actions.size):
        raise SpecError(
            f"{agent.place}: the agent has {agent.continuous} continuous actions, but {name} has {actions.size}. "
            f"Set Continuous Actions to {actions.size}, or use the checkpoint that was trained on this agent."
        )
    if agent.branches not in (None, branches):
        way_out = "Change the agent's branches, or use the checkpoint that was trained on this agent."
        if agent.branches and branches == (math.prod(agent.branches),):
            way_out = "If they were flattened for training, add actions: {discrete: {flattened: true}}."
        raise SpecError(
            f"{agent.place}: the agent has the branches {list(agent.branches or ())}, but {name} has "
            f"{list(branches)}. {way_out}"
        )
    return replace(agent, continuous=actions.size, branches=branches)


def _memory(policy: Policy, spec: Spec) -> dict[str, Selection]:
    memory = {name: Selection(output) for name, output in policy.memory.items()}
    for name, output in spec.memory.items():
        if memory.get(name) != output:
            raise SpecError(f'{output.place}: memory comes from {plain(policy.name)} itself. Remove "memory".')
    return memory


def _continuous(policy: Policy, stated: Continuous | None) -> Continuous | None:
    own = policy.actions.continuous
    if stated is None:
        return own
    if own is None:
        raise SpecError(f'{stated.place}: {plain(policy.name)} has no continuous actions. Remove "actions.continuous".')
    if stated.outputs not in ((), own.outputs) or stated.deterministic:
        raise SpecError(
            f'{stated.place}: the actions come from {plain(policy.name)} itself. Remove "actions.continuous.from", '
            'and keep in "then" only what the environment did to them.'
        )
    spread = own if stated.std is None and stated.log_std is None else stated
    return replace(stated, outputs=own.outputs, std=spread.std, log_std=spread.log_std, then=own.then + stated.then)


def _discrete(policy: Policy, stated: Discrete | None) -> Discrete | None:
    own = policy.actions.discrete
    if stated is None:
        return own
    if own is None:
        raise SpecError(f'{stated.place}: {plain(policy.name)} has no discrete actions. Remove "actions.discrete".')
    if stated.outputs not in ((), own.outputs) or stated.kind not in (None, own.kind):
        raise SpecError(
            f"{stated.place}: the actions come from {plain(policy.name)} itself, as {own.kind}. "
            'Remove "from" and "kind" under "actions.discrete".'
        )
    return replace(stated, outputs=own.outputs, kind=own.kind)


def _repeats(policy: Policy, spec: Spec) -> Iterator[Finding]:
    """Steps of the user's that the graph or the framework carries out already."""

    def twice(step: Step, what: str) -> Finding:
        message = f"{step.place}: {what} already, so this step does it a second time. Remove the step."
        return Finding("warning", "repeated-step", message)

    for name, feed in spec.inputs.items():
        for step in feed.steps():
            if isinstance(step, Normalize) and name in policy.notes.normalized:
                yield twice(step, f"{quoted(name)} is normalised with the checkpoint's statistics")
            if isinstance(step, Scale) and set(step.factor) == {255} and name in policy.notes.pixels:
                yield twice(step, f"the pixels of {quoted(name)} are scaled to 0..255")
    own = policy.actions.continuous.then if policy.actions.continuous else ()
    for step in spec.continuous.then if spec.continuous else ():
        if step == Simple("tanh") and step in own:
            yield twice(step, "the action goes through tanh")
        if isinstance(step, Rescale) and any(isinstance(done, Rescale) for done in own):
            yield twice(step, "the action is rescaled to its bounds")


def _narrowing(policy: Policy, spec: Spec) -> Iterator[Finding]:
    """A spec that was written for another policy, such as the shipped one, may clip to the wrong bounds."""
    own = policy.actions.continuous.then if policy.actions.continuous else ()
    match own[-1:], spec.continuous.then[:1] if spec.continuous else ():
        case [Clip(low, high) | Rescale(low, high)], [Clip() as clip] if min(clip.low) > min(low) or max(
            clip.high
        ) < max(high):
            message = (
                f"the policy's actions run from {min(low):g} to {max(high):g}, and this clip cuts some of them off"
            )
            yield Finding("warning", "narrower-clip", f"{clip.place}: {message}. Without it they are as in training.")
