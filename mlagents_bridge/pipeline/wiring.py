"""Describe a plan's wiring for the report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..report.wiring import Wire, Wiring
from ..spec.model import Feed, Selection
from ..spec.plan import Plan
from ..spec.steps import Step
from ..spec.writer import describe_step
from ..text import quoted

_SHORT = 40  # characters


def wiring_of(plan: Plan) -> Wiring:
    inputs = [(f"input {quoted(name)}", _wire(feed)) for name, feed in used_feeds(plan).items()]
    inputs += [(f"input {quoted(name)}", Wire(f"memory of {_output(part)}")) for name, part in plan.memory.items()]
    outputs = []
    if head := plan.continuous_head:
        outputs.append(("continuous actions", _joined([Wire(_output(x)) for x in head.outputs], _words(head.then))))
    if discrete := plan.discrete_head:
        steps = (f"read as {_kind(plan)}", "action masks")
        outputs.append(("discrete actions", _joined([Wire(_output(x)) for x in discrete.outputs], steps)))
    return Wiring(tuple(inputs), tuple(outputs))


def used_feeds(plan: Plan) -> dict[str, Feed]:
    return {name: feed for name, feed in plan.inputs.items() if name in plan.bindings}


def input_lines(plan: Plan) -> dict[str, str]:
    """`AdaptReport.inputs`"""
    lines = {name: _line(_wire(feed)) for name, feed in used_feeds(plan).items()}
    return lines | {name: f"memory, from {part}" for name, part in plan.memory.items()}


def action_lines(plan: Plan) -> dict[str, str]:
    """`AdaptReport.actions`"""
    lines = {}
    if head := plan.continuous_head:
        lines["continuous"] = " -> ".join([" + ".join(map(str, head.outputs)), *_words(head.then)])
    if discrete := plan.discrete_head:
        lines["discrete"] = f"{' + '.join(map(str, discrete.outputs))} ({_kind(plan)}) -> action masks"
    return lines


def steps_of_the_spec(plan: Plan, own_steps: int) -> Iterator[str]:
    """A sentence for each input, and for the actions, with every kind of step once. The wiring has their numbers."""
    chains = {f"before the input {quoted(name)}": tuple(feed.steps()) for name, feed in used_feeds(plan).items()}
    chains["after the network"] = plan.continuous_head.then[own_steps:] if plan.continuous_head else ()
    for where, steps in chains.items():
        is_short = len("".join(_words(steps))) <= _SHORT
        words = dict.fromkeys(word if is_short else word.split()[0] for word in _words(steps))
        if steps:
            yield f"{'Step' if len(steps) == 1 else 'Steps'} {where}: {', '.join(words)}."


def _wire(feed: Feed | Selection) -> Wire:
    if isinstance(feed, Selection):
        return Wire(str(feed))
    if feed.constant is not None:
        return Wire("constant " + ", ".join(f"{n:g}" for n in feed.constant[:4]), _words(feed.then))
    return _joined([_wire(part) for part in feed.parts], _words(feed.then))


def _joined(parts: Sequence[Wire], steps: tuple[str, ...]) -> Wire:
    return Wire(parts[0].source, parts[0].steps + steps) if len(parts) == 1 else Wire(tuple(parts), steps)


def _line(wire: Wire, nested: bool = False) -> str:
    source = wire.source if isinstance(wire.source, str) else " + ".join(_line(part, True) for part in wire.source)
    text = " -> ".join([source, *wire.steps])
    return f"({text})" if nested and wire.steps else text


def _output(part: Selection) -> str:
    return f"output {quoted(part.name)}{str(part).removeprefix(part.name)}"


def _kind(plan: Plan) -> str:
    head = plan.discrete_head
    return f"{head.kind}{', flattened' * head.flattened}" if head else ""


def _words(steps: Sequence[Step]) -> tuple[str, ...]:
    return tuple(map(describe_step, steps))
