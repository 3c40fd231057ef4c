"""What a rule of the `check` command reports, before it is narrowed to a target and put into words."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ..report import Level
from ..unity import engines as known
from ..unity.engines import Engine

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

    `reach` says which nodes can cause it: "file" for any, "outputs" for those that some output needs (an engine drops
    the rest), and "actions" for those that an action or the memory needs (a wrong critic harms nobody).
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
FAILS_TOGETHER = Effect(
    "error",
    "it throws, or mixes agents up, once two rows decide together. Even a lone agent gives two when its episode ends.",
    "outputs",
)
WRONG = Effect("error", "the model runs, but computes other values than in Python.", "actions")
MAY_BE_WRONG = Effect("warning", "the model runs, but may compute other values than in Python.", "actions")
WRONG_OR_FAILS = Effect("error", "the model computes other values than in Python, or does not load.", "actions")
MAY_FAIL = Effect("warning", "the model may compute other values than in Python, or not load.", "actions")


class Fault(NamedTuple):
    """`what` follows the name of the place. In `fix`, {repair} and {inspect} stand for those commands."""

    code: str
    engines: Engines
    effect: Effect
    what: str
    place: str = ""
    fix: str = "{repair}"
