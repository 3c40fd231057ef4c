"""Compare what two side files say of the same thing. If they differ, one is from another run or was edited."""

from __future__ import annotations

import math
from itertools import cycle, islice, zip_longest

from ...spec.robot import Term
from ...text import quoted
from .side_file import ByJoint, JointTarget, Observed


def _are_close(one: float, other: float) -> bool:
    """Files round their numbers, and some record a pose that training has randomised by 0.01."""
    return math.isclose(one, other, rel_tol=0.06, abs_tol=0.02)


def of_rates(one: float, other: float) -> str:
    return "" if math.isclose(one, other, rel_tol=0.01) else f"{one:g} and {other:g} decisions a second"


def of_joints(one: ByJoint, other: ByJoint) -> str:
    for name in one:
        if name in other and not _are_close(one[name], other[name]):
            return f"{one[name]:g} and {other[name]:g} for {quoted(name)}"
    return ""


def of_targets(one: list[JointTarget], other: list[JointTarget]) -> str:
    if [target.joint for target in one] != [target.joint for target in other]:
        return "other joints, or another order"
    scales = of_joints(*({target.joint: target.scale for target in each} for each in (one, other)))
    return scales and f"scales of {scales}"


def of_terms(one: Observed, other: Observed) -> str:
    """A slot is whatever the other file calls it."""
    for number, (term, twin) in enumerate(zip_longest(one.terms, other.terms), 1):
        if term is None or twin is None:
            return f"{len(one.terms)} and {len(other.terms)} terms"
        if not (term.is_slot or twin.is_slot) and term.name != twin.name:
            return f"{quoted(term.name)} and {quoted(twin.name)} as term {number}"
        if other.has_steps and not _have_same_steps(term, twin):
            return f"another scale or history for {quoted(term.name)}"
    return ""


def _have_same_steps(term: Term, twin: Term) -> bool:
    scales = islice(zip(cycle(term.scale), cycle(twin.scale)), max(len(term.scale), len(twin.scale)))
    return term.history == twin.history and all(math.isclose(*pair, rel_tol=0.01, abs_tol=1e-3) for pair in scales)
