"""The inference engines that ML-Agents has shipped with, and the ONNX operators that each one imports.

`engines.json` lists them oldest first, each with the operators that it adds to the one before, and those it drops.
An engine may import an operator and still compute some forms of it wrongly. `lint/traps/` lists those forms.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .targets import Target, parse_target


class Engine(NamedTuple):
    key: str
    family: Target
    name: str
    ml_agents: str  # the version of com.unity.ml-agents that it serves
    operators: frozenset[str]

    def __repr__(self) -> str:
        return self.key


def _read() -> Iterator[Engine]:
    with open(os.path.join(os.path.dirname(__file__), "engines.json"), encoding="utf-8") as file:
        rows = json.load(file)
    operators: frozenset[str] = frozenset()
    for row in rows:
        operators = operators.union(row["adds"]).difference(row["drops"])
        yield Engine(row["key"], row["family"], row["name"], row["ml_agents"], operators)


ENGINES = tuple(_read())
BARRACUDA_2_0, BARRACUDA_3_0, SENTIS_1_2, SENTIS_2_1, INFERENCE_2_2, INFERENCE_2_4 = ENGINES

# The versions of ML-Agents whose engines have played adapted models, and those whose engines have not.
_PLAYED: dict[Target, tuple[str, str]] = {
    "any": ("2.0.1, 2.1 to 2.3, 3.0, 4.0.0 and 4.0.1", "2.0.2 or anything after 4.0.1"),
    "barracuda": ("2.0.1 and 2.1 to 2.3", "2.0.2"),
    "sentis": ("3.0, 4.0.0 and 4.0.1", "anything later"),
}
_AFTER_4_0_1 = r"4\.0\.([2-9]|[1-9][0-9]+)(-.*)?|4\.[1-9].*|([5-9]|[1-9][0-9])([.-].*)?"

# A release that is not here, such as 2.1 or a bare 3, stands for its whole family.
_RELEASES = (
    (r"2\.0\.2", (BARRACUDA_2_0, BARRACUDA_3_0)),  # its engine is not known
    (r"2\.0([.-].*)?", (BARRACUDA_2_0,)),
    (r"2\.3([.-].*)?", (BARRACUDA_3_0,)),
    (r"3\.0(\.0)?-exp.*", (SENTIS_1_2,)),
    (r"3\.0(\.[0-9]+)?", (SENTIS_2_1,)),
    (r"([4-9]|[1-9][0-9])([.-].*)?", (INFERENCE_2_2, INFERENCE_2_4)),
)


def engines_of(target: Target) -> tuple[Engine, ...]:
    return tuple(engine for engine in ENGINES if target in ("any", engine.family))


def whitelist(target: Target) -> frozenset[str]:
    """The operators that every engine of the target imports."""
    return frozenset.intersection(*(engine.operators for engine in engines_of(target)))


def describe(engines: Iterable[Engine]) -> str:
    """As in "Barracuda 2.0, Sentis 2.1 (ML-Agents 2.0, 3.0)": users know the package's version, not the engine's."""
    chosen = sorted(set(engines), key=ENGINES.index)
    if len(chosen) > 3 and ENGINES.index(chosen[-1]) - ENGINES.index(chosen[0]) == len(chosen) - 1:
        return f"{chosen[0].name} to {chosen[-1].name} (ML-Agents {chosen[0].ml_agents} to {chosen[-1].ml_agents})"
    releases = dict.fromkeys(engine.ml_agents for engine in chosen)
    return f"{', '.join(engine.name for engine in chosen)} (ML-Agents {', '.join(releases)})"


def engines_of_release(text: str) -> tuple[Engine, ...]:
    """The engines of a target's name, or the few that go with a version of com.unity.ml-agents, such as 2.3.0-exp.3."""
    target, release = parse_target(text), str(text).strip().lower()
    for pattern, engines in _RELEASES:
        if re.fullmatch(pattern, release):
            return engines
    return engines_of(target)


def played_versions(target: Target) -> str:
    played, others = _PLAYED[target]
    return f"mla-adapt was tested outside Unity on ML-Agents {played}, but not on {others}."


def is_newer_than_played(release: str) -> bool:
    return bool(re.fullmatch(_AFTER_4_0_1, release.strip().lower()))
