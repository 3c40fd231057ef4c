"""What a policy is, written as a spec with comments. Open choices become commented alternatives."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import CompileError, SpecError
from ..graph.model import Model, Port
from ..report import Finding
from ..spec.model import Spec
from ..spec.writer import flow, spec_to_dict
from ..text import plain
from ..unity import contract
from ..unity.description import Description, read_description
from .bindings import declared_shape
from .heads import possible_spreads
from .open_choices import MOST_SHOWN, OpenChoiceError
from .repair import is_ours
from .resolve import Resolver, Stage

_Problem = SpecError | CompileError

_UNSEEN = (
    "A network does not show the steps below. If training used any of them, add it, or the agent will act differently:"
)
_UNSEEN_STEPS = {
    "bounds": "action bounds       under continuous   then: [{clip: [-1, 1]}]   "
    "or, after a tanh, then: [{rescale: [-2, 2]}]",
    "normaliser": "outside normaliser  under an input     then: [{normalize: {file: vecnormalize.pkl}}]",
    "stacking": "frame stacking      Stacked Vectors in Unity, or under an input   then: [{history: 4}]",
}
_UNRECORDED = "This model does not record which steps were added when it was adapted. Do not add them a second time."
_ROLE_NAMES = {"linear": "means or scores", "action": "continuous action"}
_WIDTH = 116
_MOST_METADATA = 12


class Settled(NamedTuple):
    """The spec as far as it can be inferred, and what stands in the way of the rest."""

    resolver: Resolver
    spec: Spec
    problems: list[_Problem]


def describe(
    settled: Settled,
    heading: Sequence[str],
    findings: tuple[Finding, ...],
    given: Spec | None = None,
    done: Collection[str] = (),
) -> str:
    """`given` is printed in place of what was inferred, for a checkpoint, which supplies the rest again itself.

    `done` has the kinds of steps that an adapted model needs no more.
    """
    resolver, spec, problems = settled
    if given is not None:
        spec = replace(given, agent=spec.agent, inputs=given.inputs or spec.inputs)
    # A section that is still open is left out, so that uncommenting one alternative completes the file.
    open_sections = [section for problem in problems for section in _sections(problem)]
    data = spec_to_dict(replace(spec, agent_file=None))
    notes = dict.fromkeys(f"{each.level}: {each.message}" for each in (*findings, *resolver.findings))
    above = [
        *heading,
        "\n".join(["Inputs", *(_input(resolver, port) for port in resolver.model.inputs)]),
        "\n".join(["Outputs", *(f"{_declared(x)}  {_output_role(resolver, x)}" for x in resolver.model.outputs)]),
        *_metadata({k: v for k, v in resolver.model.metadata.items() if k not in contract.METADATA_KEYS}),
        *(textwrap.fill(note, _WIDTH, subsequent_indent="  ") for note in notes),
    ]
    keys = "\n".join(_yaml({key: value for key, value in data.items() if key not in open_sections}))
    below = [*map(_problem, problems), *([] if given else [*_alternatives(resolver), *_unseen(resolver.model, done)])]
    return "\n\n".join([*map(_comment, above), keys, *map(_comment, below)])


def _unseen(model: Model, done: Collection[str]) -> Iterator[str]:
    if is_ours(model) and read_description(model.metadata) == Description():
        yield _UNRECORDED
    elif steps := [f"  {line}" for kind, line in _UNSEEN_STEPS.items() if kind not in done]:
        yield "\n".join([_UNSEEN, *steps])


def tensor_data(resolver: Resolver) -> dict[str, list[dict[str, Any]]]:
    """The policy's inputs and outputs, for `--json`."""

    def data(port: Port, role: str) -> dict[str, Any]:
        return {"name": port.name, "type": port.dtype.name if port.dtype else None, "shape": port.shape, "role": role}

    return {
        "inputs": [data(port, _input_role(resolver, port.name)) for port in resolver.model.inputs],
        "outputs": [data(port, _output_role(resolver, port)) for port in resolver.model.outputs],
    }


def settle(resolver: Resolver) -> Settled:
    problems: dict[str, _Problem] = {}

    def attempt(stage: Stage) -> None:
        try:
            resolver.run(stage)
        except (SpecError, CompileError) as problem:
            problems.setdefault(str(problem), problem)

    attempt(Resolver.find_memory)
    if problems:  # the roles of the outputs and of the other inputs hang on it
        resolver.find_roles()
        return Settled(resolver, resolver.spec, list(problems.values()))
    attempt(Resolver.find_actions)
    resolver.find_roles()
    # With several inputs, which of them are sensors can depend on which output is the action.
    if not problems or len(resolver.bindings) - len(resolver.spec.memory) == 1:
        attempt(Resolver.find_inputs)
    return Settled(resolver, resolver.spec, list(problems.values()))


def _sections(problem: _Problem) -> list[str]:
    interpretations = problem.interpretations if isinstance(problem, OpenChoiceError) else ()
    return list(dict.fromkeys(interpretation.section for interpretation in interpretations))


def _yaml(data: Mapping[str, Any]) -> Iterator[str]:
    for key, value in data.items():
        if isinstance(value, Mapping) and value:
            yield f"{key}:"
            yield from (f"  {flow(name)}: {flow(entry)}" for name, entry in value.items())
        else:
            yield f"{key}: {flow(value)}"


def _comment(text: str) -> str:
    """ASCII, whatever the names hold, so that the file reads the same however a shell saves it."""
    lines = (plain(line).encode("ascii", "backslashreplace").decode() for line in text.split("\n"))
    return "\n".join(f"# {line}".rstrip() for line in lines)


def _metadata(metadata: Mapping[str, str]) -> Iterator[str]:
    """Some exporters record joint names and action scales, though not always in the order that the policy uses."""
    lines = [f"  {plain(key)}: {plain(value)}" for key, value in metadata.items()]
    if lines:
        shown = [line if len(line) <= _WIDTH else line[: _WIDTH - 3] + "..." for line in lines[:_MOST_METADATA]]
        yield "\n".join(["Metadata in the file, which is not applied", *shown])


def _declared(port: Port) -> str:
    shape = "no shape" if port.shape is None else declared_shape(port.shape)
    return f"  {flow(port.name)}  {port.dtype or 'no tensor'} {shape}"


def _input(resolver: Resolver, port: Port) -> str:
    baked = f" (it was exported for a fixed batch of {resolver.rows})" if resolver.rows > 1 else ""
    return f"{_declared(port)}  {_input_role(resolver, port.name)}{baked}"


def _input_role(resolver: Resolver, name: str) -> str:
    spec, feed = resolver.spec, resolver.spec.inputs.get(name)
    outputs = [role.output for role in resolver.roles if role.kind != "dummy"]
    if name in spec.memory:
        return (
            f"memory, fed by {flow(spec.memory[name])}: {resolver.evidence.get(name, 'the spec or its name says so')}"
        )
    if name not in (resolver.needed or {each for output in outputs for each in output.inputs}):
        return "unused: no action depends on it"
    if feed is None:
        return "not settled: an output depends on it, but what feeds it is not known"
    if all(contract.sensor_index(part.name) is None for part in feed.selections()):
        return f"not an observation: it gets {flow(feed)}"
    normaliser = "normalises it" if resolver.traced.scaling(name, outputs).is_normalised(0) else "shows no normaliser"
    return f"observation: the actions depend on it; the graph {normaliser}"


def _output_role(resolver: Resolver, port: Port) -> str:
    role = next((role for role in resolver.roles if role.output.name == port.name), None)
    if states := [name for name, part in resolver.spec.memory.items() if part.name == port.name]:
        text = f"memory: the next {flow(states[0])}"
    elif role:
        text = f"{_ROLE_NAMES.get(role.kind, role.kind)}: {role.evidence}"
    else:
        text = "cannot be compiled" if port.name in resolver.output_names else "one of ML-Agents' constants"
    return text


def _alternatives(resolver: Resolver) -> Iterator[str]:
    """Choices that change nothing until sampling is turned on."""
    spec, head = resolver.spec, resolver.spec.continuous
    if is_ours(resolver.model):  # its sampling was fixed when it was adapted
        return
    if spec.discrete and spec.discrete.kind == "logits":
        yield "If the scores are Q-values, write `kind: q_values`. The greedy action is the same."
    if not head or not head.outputs or head.std or head.log_std or spec.sample:
        return
    means = resolver.traced.look_at([part.name for part in head.outputs if part.whole])
    spreads = [] if any(mean.is_random for mean in means) else possible_spreads(means, resolver.roles)
    if lines := [f"  {key}: {flow(role.output.selection)}{_held(role.output.value)}" for role, key in spreads]:
        yield "\n".join(["To sample as in training, add `sample: true` under actions, and under continuous:", *lines])


def _held(value: object) -> str:
    if not isinstance(value, np.ndarray):
        return ""
    return f"   # it holds {np.round(value.ravel()[:4].astype(float), 3).tolist()}"


def _problem(problem: _Problem) -> str:
    if not isinstance(problem, OpenChoiceError):
        return f"NOT SETTLED. {problem}"
    sections = _sections(problem)
    heading = f"OPEN CHOICE. {problem.question} Uncomment the choice that matches your training.{problem.left_out}"
    lines = [textwrap.fill(heading, _WIDTH)]
    for interpretation in problem.interpretations[:MOST_SHOWN]:
        lines += ["", f"If {interpretation.meaning}:", *interpretation.lines(sections)]
    return "\n".join(lines)
