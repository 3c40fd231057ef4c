"""A robot model's one sensor, and the feed that makes the policy's input from it, term by term."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import SpecError
from ..spec.model import PREVIOUS_ACTION, Feed, Selection
from ..spec.robot import BASE_TERMS, JOINT_TERMS, Term
from ..spec.steps import History, Offset, Reorder, Scale, Simple, Step
from ..spec.tree import shown
from ..text import listed, plain
from ..unity import contract
from ..unity.description import Slot

SENSOR, TIME = contract.sensor_name(0), "episode_time"


@dataclass(frozen=True)
class RobotSensor:
    """`joints` is the robot file's order, `order` the policy's, and `actions` the number that the policy gives."""

    joints: Sequence[str]
    order: Sequence[str]
    actions: int

    def size_of(self, term: Term) -> int:
        """Of one frame. It is 0 for a slot whose size is still open."""
        if term.is_slot:
            return term.size or 0
        if term.name in JOINT_TERMS:
            return len(term.joints or self.order)
        return {"previous_action": self.actions, "clock": 2}.get(term.name, 3)

    def fitted(self, terms: Sequence[Term], size: int, frames: int, place: str) -> list[Term]:
        """`terms`, which must fill `frames` frames of an input of `size` values. One open slot gets what is left."""
        terms, unsized = list(terms), [i for i, term in enumerate(terms) if not self.size_of(term)]
        if len(unsized) > 1:
            problem = f"no file gives the sizes of the terms {listed(terms[i].name[:80] for i in unsized)}."
            fix = "List all the terms under `robot.observe` in a spec, and write these as height_scan: {size: 187}."
            raise SpecError(problem, "open-choice", place=place, fix=fix)
        for i in unsized:
            left = (size // frames - self.total(terms)) // terms[i].history
            terms[i] = replace(terms[i], size=max(left, 1))
        if (total := frames * self.total(terms)) == size:
            return terms
        lines = [f"  {plain(x.name[:80])}: {self.size_of(x)}" + f" x {x.history}" * (x.history > 1) for x in terms[:40]]
        fix = "Check the terms and the robot file against those of training, and correct `robot.observe` in a spec."
        if size % total == 0:
            fix += f" If training stacked {size // total} frames, give each term `history: {size // total}`."
        stacked = f" in {frames} frames" * (frames > 1)
        problem = f"the policy takes {size} values, but these terms give {total}{stacked}:"
        raise SpecError("\n".join([problem, *lines]), "robot-mismatch", place=place, fix=fix)

    def total(self, terms: Sequence[Term]) -> int:
        return sum(self.size_of(term) * term.history for term in terms)

    def slots(self, terms: Sequence[Term]) -> tuple[dict[str, Slot], list[Slot]]:
        """Those that every robot has, and one for each term that the user's code supplies."""
        count = len(self.joints)
        sizes = {**dict.fromkeys(BASE_TERMS, 3), "joint_positions": count, "joint_velocities": count, TIME: 1}
        own = list(sizes)
        for term in filter(lambda term: term.is_slot, terms):
            name = term.name if term.name not in sizes else f"{term.name}_{len(sizes) - len(own) + 1}"
            sizes[name + "_" * (name in sizes)] = self.size_of(term)
        slots, start = {}, 0
        for name, size in sizes.items():
            slots[name], start = Slot(SENSOR, start, size, name), start + size
        return {name: slots.pop(name) for name in own}, list(slots.values())

    def feeds(self, terms: Sequence[Term], pose: Mapping[str, float], to_action: Sequence[Step]) -> list[Feed]:
        """`to_action` turns the network's output into the action that training fed back."""
        own, supplied = self.slots(terms)
        feeds = []
        for term in terms:
            source = Feed((values_of(supplied.pop(0)),)) if term.is_slot else self._known(term, own, pose, to_action)
            steps: list[Step] = [term.clip] if term.clip else []
            steps += [Scale(term.scale, place=term.place)] * (set(term.scale) != {1})
            steps += [History(term.history, term.history_start)] * (term.history > 1)
            feeds.append(Feed(source.parts, (*source.then, *steps), place=term.place))
        return feeds

    def _known(self, term: Term, own: Mapping[str, Slot], pose: Mapping[str, float], to_action: Sequence[Step]) -> Feed:
        if term.name == "previous_action":
            whole = self.actions == len(self.joints)
            return Feed(
                (Selection(PREVIOUS_ACTION) if whole else Selection(PREVIOUS_ACTION, 0, self.actions),), (*to_action,)
            )
        if term.name == "clock":  # a cosine is a sine that is a quarter turn ahead
            steps = (Scale((math.tau / (term.period or 1),)), Offset((0.0, math.pi / 2)), Simple("sin"))
            return Feed((values_of(own[TIME]),) * 2, steps)
        if term.name not in JOINT_TERMS:
            return Feed((values_of(own[term.name]),))
        names = term.joints or self.order
        if unknown := [name[:80] for name in names if name not in pose]:
            problem = f"the term {shown(term.name)} names {listed(unknown)}, which the robot does not have."
            raise SpecError(
                problem, "robot-mismatch", place=term.place, fix=f"Its joints are {listed(self.joints, 40)}."
            )
        moves = reordering(self.joints, names)
        if term.name == "joint_positions" and any(pose[name] for name in names):
            moves += (Offset(tuple(0 - pose[name] for name in names)),)
        return Feed((values_of(own[term.name.removeprefix("absolute_")]),), moves)


def values_of(slot: Slot) -> Selection:
    return Selection(slot.tensor, slot.start, slot.start + slot.size)


def reordering(given: Sequence[str], wanted: Sequence[str]) -> tuple[Step, ...]:
    """The step that turns one order of joints into another. A joint that is not `given` gets the first column."""
    columns = {name: column for column, name in enumerate(given)}
    return () if list(given) == list(wanted) else (Reorder(tuple(columns.get(name, 0) for name in wanted)),)
