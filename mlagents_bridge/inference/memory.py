"""Find the inputs that are the policy's state, and the outputs that carry it on."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..compiler.trace.values import Traced
from ..errors import SpecError
from ..spec.model import Selection, Spec
from ..spec.writer import flow
from ..text import quoted
from .readings import OpenChoiceError, Reading
from .survey import Output, Survey


def find_memory(survey: Survey, spec: Spec, outputs: Sequence[Output]) -> dict[str, tuple[Selection, str]]:
    """For each input that the spec leaves unfed and that is state: its output, and the evidence."""
    unfed = [name for name in survey.bindings if name not in spec.inputs and name not in spec.memory]
    unfed = [name for name in unfed if any(name in output.inputs for output in outputs)]
    taken = {part.name for part in spec.memory.values()}
    options = {name: [o for o in outputs if o.name not in taken and _could_carry(survey, name, o)] for name in unfed}
    found: dict[str, tuple[Selection, str]] = {}

    def settle(name: str, output: Output, evidence: str) -> None:
        found[name] = (Selection(output.name), evidence)
        del options[name]
        for rest in options.values():
            rest[:] = [other for other in rest if other is not output]

    for name in unfed:
        if layer := [output for output in options[name] if _is_layer_state(survey, name, output)]:
            settle(name, layer[0], "the first and last state of a recurrent layer")
    if _all_observed(survey, spec, list(options)):
        return found
    while carried := _carried(survey, spec, options, outputs, {part.name for part, _ in found.values()} | taken):
        settle(*carried, "the output is the input, gated or shifted")
    for name, rest in list(options.items())[0 if spec.inputs else 1 :]:  # the first input is an observation
        feeding = [o for o in rest if any(other.weighs(o) for other in outputs)]
        if len(rest) == len(feeding) == 1 and (found or spec.memory or spec.agent.sensors):
            settle(name, rest[0], "the only output of its shape, computed from it and read by the action")
        elif feeding and not spec.agent.sensors:
            raise open_memory(name, feeding, spec)
    return found


def open_memory(name: str, outputs: Sequence[Output], spec: Spec) -> OpenChoiceError:
    readings = [
        Reading(f"it is memory, fed by {quoted(o.name)}", f"memory: {flow({**spec.memory, name: Selection(o.name)})}")
        for o in outputs
    ]
    observed = Reading("it is an observation (put its own sensor for obs_N)", f"inputs: {{{flow(name)}: obs_N}}")
    fixed = Reading("it never changes", f"inputs: {{{flow(name)}: {{constant: 0}}}}")
    return OpenChoiceError(
        f"The actions depend on the input {quoted(name)}, and nothing feeds it.", [*readings, observed, fixed]
    )


def _could_carry(survey: Survey, name: str, output: Output) -> bool:
    mine, theirs = (
        [size for size in shape if size != 1] for shape in (survey.bindings[name].shape, output.value.shape)
    )
    is_dummy = output.same_as(survey.placeholders[name])
    return mine == theirs and name in output.inputs and not is_dummy and not output.choices


def _is_layer_state(survey: Survey, name: str, output: Output) -> bool:
    for first, last in survey.trace.state_pairs:
        if not (isinstance(last, Traced) and isinstance(output.value, Traced)):
            continue
        ends_there = np.isin(last.ids, output.value.ids).all()
        if ends_there and survey.direct_distance(name, survey.trace.nodes(first)) is not None:
            return True
    return False


def _all_observed(survey: Survey, spec: Spec, names: Sequence[str]) -> bool:
    """Whether the sensors fill these inputs, or there is just one input left to observe with."""
    if spec.inputs:
        return False
    sizes = sum(survey.bindings[name].size for name in names)
    return len(names) <= 1 or sum(map(math.prod, spec.agent.sensors or ())) >= sizes


def _carried(
    survey: Survey, spec: Spec, options: Mapping[str, list[Output]], outputs: Sequence[Output], taken: set[str]
) -> tuple[str, Output] | None:
    """The pair with the shortest path that passes no weights, as long as an action and an observation are left."""
    pairs = []
    for name, candidates in options.items() if len(options) > 1 or spec.inputs else ():
        for output in candidates:
            rest = [o for o in outputs if o is not output and o.name not in taken and o.inputs]
            reads_it = any(o.width > 1 or set(output.owners) <= o.ancestors or o.endings != {"Gemm"} for o in rest)
            is_the_action = output.width == spec.agent.continuous and all(o.width != output.width for o in rest)
            distance = survey.direct_distance(name, output.owners)
            if distance is not None and reads_it and not is_the_action and _is_state_like(output, rest):
                pairs.append((distance, name, output))
    return min(pairs, key=lambda pair: pair[0])[1:] if pairs else None


def _is_state_like(output: Output, rest: Sequence[Output]) -> bool:
    """State is gated, shifted or read by a layer. A residual policy's action, which adds to an input, is not."""
    gated = any(n.op == "Mul" and not n.constants for owner in output.owners for n in (owner, *owner.operands))
    read = any(other.weighs(output) for other in rest)
    return gated or read or any(node.op == "Input" for node in output.owners)


def live_memory(survey: Survey, memory: Mapping[str, Selection], needed: set[str]) -> dict[str, Selection]:
    """The memory that the actions depend on, which leaves out a critic's. Adds what it needs to `needed`."""
    live: dict[str, Selection] = {}
    while new := {name: part for name, part in memory.items() if name in needed and name not in live}:
        survey.require([part.name for part in new.values()])
        for name, part in new.items():
            output, size = survey.part(part), survey.bindings[name].size
            if output.width != size:
                raise SpecError(
                    f"{part.place}: the input {quoted(name)} takes {size} values, but {quoted(part)} has "
                    f"{output.width}. Pair each state input with the output of the same size."
                )
            needed |= output.inputs
        live |= new
    return {name: part for name, part in memory.items() if name in live}
