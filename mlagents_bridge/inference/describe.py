"""What a policy is, written as a spec with comments. Open choices become commented alternatives."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import CompileError, SpecError
from ..graph.model import Port
from ..report import Finding
from ..spec.model import Selection, Spec
from ..spec.writer import flow, spec_to_dict
from ..text import plain
from .readings import OpenChoiceError
from .resolve import Resolver
from .roles import Role

_UNSEEN = """\
No graph shows these. If training did them outside the network, add them, or the agent will act differently:
  action bounds       under continuous   then: [{clip: [-1, 1]}]   or, after a tanh, then: [{rescale: [-2, 2]}]
  outside normaliser  under an input     then: [{normalize: {file: vecnormalize.pkl}}]
  frame stacking      Stacked Vectors in Unity, or under an input   then: [{history: 4}]"""
_NAMES = {"linear": "means or scores", "action": "continuous action"}


def describe(resolver: Resolver, title: str, findings: tuple[Finding, ...], given: Spec | None = None) -> str:
    """`given` is printed in place of what was inferred, for a checkpoint, which supplies the rest again itself."""
    problems = [
        problem
        for stage in (resolver.find_memory, resolver.find_actions, resolver.find_inputs)
        if (problem := _attempt(stage))
    ]
    resolver.find_roles()
    notes = [f"{finding.level}: {finding.message}" for finding in (*findings, *resolver.findings)]
    blocks = [
        _comment(title),
        _comment("\n".join(["Inputs", *(_input(resolver, port) for port in resolver.model.inputs)])),
        _comment("\n".join(["Outputs", *(_output(resolver, port) for port in resolver.model.outputs)])),
        *(_comment(textwrap.fill(note, 116, subsequent_indent="  ")) for note in dict.fromkeys(notes)),
        "\n".join(_yaml(spec_to_dict(_printed(resolver, given, problems)))),
        *(_comment(text) for text in _alternatives(resolver)),
        *(_comment(_problem(problem)) for problem in _distinct(problems)),
        _comment(_UNSEEN),
    ]
    return "\n\n".join(blocks)


def _attempt(stage: Callable[[], None]) -> SpecError | CompileError | None:
    try:
        stage()
    except (SpecError, CompileError) as problem:
        return problem
    return None


def _distinct(problems: list[SpecError | CompileError]) -> list[SpecError | CompileError]:
    return list({str(problem): problem for problem in problems}.values())


def _printed(resolver: Resolver, given: Spec | None, problems: list[SpecError | CompileError]) -> Spec:
    """A section that is still open is left out, so that uncommenting one alternative completes the file."""
    spec = resolver.spec
    if given is not None:
        return replace(given, agent=spec.agent, agent_file=None, inputs=given.inputs or spec.inputs)
    lines = [reading.line for p in problems if isinstance(p, OpenChoiceError) for reading in p.readings]
    keys = {line.partition(":")[0] for line in lines}
    if "actions" in keys:
        spec = replace(spec, continuous=None, discrete=None, sample=None)
    if keys & {"inputs", "memory"}:
        spec = replace(spec, inputs={}, memory={}, agent=replace(spec.agent, sensors=resolver.given_sensors))
    return replace(spec, agent_file=None)


def _yaml(data: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in data.items():
        if isinstance(value, Mapping) and value and not indent:
            yield f"{flow(key)}:"
            yield from _yaml(value, "  ")
        else:
            yield f"{indent}{flow(key)}: {flow(value)}"


def _comment(text: str) -> str:
    """ASCII, whatever the names hold, so that the file reads the same however a shell saves it."""
    return "\n".join(
        f"# {plain(line).encode('ascii', 'backslashreplace').decode()}".rstrip() for line in text.split("\n")
    )


def _declared(port: Port) -> str:
    shape = "no shape" if port.shape is None else f"[{', '.join(str(size or '?') for size in port.shape)}]"
    return f"  {flow(port.name)}  {port.dtype or 'no tensor'} {shape}"


def _input(resolver: Resolver, port: Port) -> str:
    spec, name = resolver.spec, port.name
    if name in spec.memory:
        role = f"memory, fed by {flow(spec.memory[name])}: {resolver.evidence.get(name, 'named as such')}"
    elif name not in resolver.needed:
        role = "unused: no action depends on it"
    elif name in spec.inputs and not any(part.name.startswith("obs_") for part in spec.inputs[name].selections()):
        role = f"not an observation: it gets {flow(spec.inputs[name])}"
    else:
        role = "observation: the actions depend on it, and no output carries it on"
    baked = f" (a batch of {resolver.rows} is baked in)" if resolver.rows > 1 else ""
    return f"{_declared(port)}  {role}{baked}"


def _output(resolver: Resolver, port: Port) -> str:
    role = next((role for role in resolver.roles if role.output.name == port.name), None)
    if states := [name for name, part in resolver.spec.memory.items() if part.name == port.name]:
        text = f"memory: the next {flow(states[0])}"
    elif role:
        text = f"{_NAMES.get(role.kind, role.kind)}: {role.evidence}"
    else:
        text = "cannot be compiled" if port.name in resolver.output_names else "one of ML-Agents' constants"
    return f"{_declared(port)}  {text}"


def _alternatives(resolver: Resolver) -> Iterator[str]:
    """Choices that change nothing until sampling is turned on."""
    spec = resolver.spec
    if spec.discrete and spec.discrete.kind == "logits":
        yield "If the scores are Q-values, write `kind: q_values`. The greedy action is the same."
    if spec.continuous and spec.continuous.outputs and not (spec.continuous.std or spec.continuous.log_std):
        lines = [line for role in resolver.roles if role.kind == "spread" for line in _spread_lines(role)]
        if lines:
            yield "\n".join(
                ["To sample as in training, add `sample: true` under actions, and under continuous:", *lines]
            )


def _spread_lines(role: Role) -> list[str]:
    value = role.output.value
    shown = (
        f"   (it holds {np.round(value.ravel()[:4].astype(float), 3).tolist()})"
        if isinstance(value, np.ndarray)
        else ""
    )
    keys = [role.spread_key] if role.spread_key else ["log_std", "std"]
    return [f"  {key}: {flow(Selection(role.output.name))}{shown}" for key in keys]


def _problem(problem: SpecError | CompileError) -> str:
    if not isinstance(problem, OpenChoiceError):
        return f"NOT SETTLED. {problem}"
    lines = [line for reading in problem.readings for line in ("", f"If {reading.meaning}:", reading.line)]
    return "\n".join([f"OPEN CHOICE. {problem.question} Uncomment the line that is true.", *lines])
