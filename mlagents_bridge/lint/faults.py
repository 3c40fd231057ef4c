"""What a rule of the `check` command reports: the fault, the engines that have it, and its effect in Play mode."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ..graph.nodes import OnnxNode
from ..report import Level
from ..unity import engines as known
from ..unity.engines import Engine
from .model_view.graph import Graph

Engines = frozenset[Engine]

ALL = frozenset(known.ENGINES)
BARRACUDA = frozenset(known.engines_of("barracuda"))
SENTIS = frozenset(known.engines_of("sentis"))
BARRACUDA_2_0 = frozenset({known.BARRACUDA_2_0})
BARRACUDA_3_0 = frozenset({known.BARRACUDA_3_0})
SENTIS_1_2 = frozenset({known.SENTIS_1_2})
SENTIS_2_1 = frozenset({known.SENTIS_2_1})
INFERENCE_2_2 = frozenset({known.INFERENCE_2_2})
INFERENCE_2_4 = frozenset({known.INFERENCE_2_4})
SENTIS_FROM_2_1 = SENTIS - SENTIS_1_2
SENTIS_TO_2_2 = SENTIS - INFERENCE_2_4


class Effect(NamedTuple):
    """What happens in Play mode.

    `reach` says which nodes can cause the effect. "file" means any node. "outputs" means the nodes that an output
    needs, because an engine drops the rest. "actions" means those that an action or the memory needs, because a wrong
    critic does no harm.
    """

    level: Level
    text: str
    reach: Literal["file", "outputs", "actions"] = "file"


def will(text: str) -> Effect:
    return Effect("error", text)


def may(text: str) -> Effect:
    return Effect("warning", text)


NO_IMPORT = will("the file does not import, so the agent has no model that it can run.")
OPTIMISER_FAILS = NO_IMPORT._replace(reach="outputs")
MAY_NOT_IMPORT = may("the file may not import.")
THROWS = Effect("error", "the first decision throws an exception.", "outputs")
MAY_THROW = Effect("warning", "a decision may throw an exception.", "outputs")
LONE_AGENT = "Even a lone agent counts as two when its episode ends."
FAILS_TOGETHER = Effect(
    "error", f"the model throws an exception or mixes agents up when two decide together. {LONE_AGENT}", "outputs"
)
WRONG = Effect("error", "the model runs, but computes other values than in Python.", "actions")
MAY_BE_WRONG = Effect("warning", "the model runs, but may compute other values than in Python.", "actions")
WRONG_OR_FAILS = Effect("error", "the model computes other values than in Python, or does not load.", "actions")
MAY_FAIL = Effect("warning", "the model may compute other values than in Python, or not load.", "actions")


EXPORT_AGAIN = "Export the policy again."


class Fault(NamedTuple):
    """`problem` is printed after `place` and a colon. In `fix`, {repair} and {inspect} stand for those commands."""

    code: str
    engines: Engines
    effect: Effect
    problem: str
    place: str = ""
    fix: str = "{repair}"


NodeRule = Callable[[Graph, OnnxNode], Iterator[Fault]]


class NodeRules:
    """The rules of one file of `traps/` that each look at a single node."""

    def __init__(self) -> None:
        self.by_operator: dict[str, list[NodeRule]] = {}

    def on(self, *operators: str) -> Callable[[NodeRule], NodeRule]:
        def keep(rule: NodeRule) -> NodeRule:
            for operator in operators:
                self.by_operator.setdefault(operator, []).append(rule)
            return rule

        return keep
