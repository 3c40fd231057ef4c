"""Look up the numbers, names and observation terms that side files hold, and check each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ... import limits
from ...sources.settings import Settings
from ...spec.robot import BASE_TERMS, JOINT_TERMS, Term
from ...spec.steps import Clip, Numbers
from ...text import counted
from .side_file import NO_CLIP, Circumstances, Names, Observed, ask_for_terms

_TRAINERS = ("isaaclab.envs.mdp.", "omni.isaac.lab.envs.mdp.", "omni.isaac.orbit.envs.mdp.", "mjlab.envs.mdp.")

# The functions of Isaac Lab and mjlab. A joint's default velocity is 0 in every trainer's robots.
FUNCTIONS = {
    "base_lin_vel": "linear_velocity",
    "base_ang_vel": "angular_velocity",
    "projected_gravity": "gravity",
    "generated_commands": "command",
    "joint_pos_rel": "joint_positions",
    "joint_pos": "absolute_joint_positions",
    "joint_vel_rel": "joint_velocities",
    "joint_vel": "joint_velocities",
    "last_action": "previous_action",
}
SLOT_SIZES = {"motion_anchor_pos_b": 3, "motion_anchor_ori_b": 6}  # in motion tracking


def numbers(section: Settings, key: str, count: int | None = None, default: float | None = None) -> Numbers:
    """Finite numbers. One number that is not in a list stands for all `count`."""
    value = section.get(key)
    if value is None and default is not None:
        return (default,) * (count or 1)
    if value is None:
        raise section.refuse(key, "is missing, so the file may be cut short")
    found = (section.real(key),) * (count or 1) if isinstance(value, str) else tuple(section.numbers(key) or ())
    if not found or not all(map(math.isfinite, found)):
        raise section.refuse(key, "must hold finite numbers")
    if count not in (None, len(found)):
        raise section.refuse(key, f"has {counted(len(found), 'number')}, but {count} are needed")
    return found


def positive(section: Settings, key: str) -> float:
    (value,) = numbers(section, key, 1)
    if value < 1e-9:
        raise section.refuse(key, "must be above zero")
    return value


def whole_numbers(section: Settings, key: str, below: int = limits.SPEC_VALUES) -> list[int]:
    found = numbers(section, key)
    if not all(number.is_integer() and 0 <= number < below for number in found):
        raise section.refuse(key, f"must hold whole numbers from 0 to {below - 1:,}")
    return [int(number) for number in found]


def needed_switch(section: Settings, key: str) -> bool:
    if section.get(key) is None:
        raise section.refuse(key, "is missing, so the file may be cut short")
    return section.switch(key)


def words(section: Settings, key: str) -> Names:
    value = section.get(key)
    found = [value] if isinstance(value, str) else value
    if not found or not isinstance(found, list) or not all(isinstance(word, str) for word in found):
        raise section.refuse(key, "is missing, so the file may be cut short" if value is None else "must list names")
    return tuple(found)


def joint_names(section: Settings, key: str) -> Names:
    return distinct(section, key, words(section, key))


def distinct(section: Settings, key: str, names: Sequence[str]) -> Names:
    if len(set(names)) < len(names):
        raise section.refuse(key, "gives a joint twice")
    return tuple(names)


def by_index(section: Settings, key: str, order: Names) -> Names | None:
    """None stands for all joints, which Python writes as a slice of three nulls."""
    if section.get(key) in (None, [None, None, None], []):
        return None
    return distinct(section, key, [order[index] for index in whole_numbers(section, key, len(order))])


def bounds(section: Settings, key: str) -> tuple[float, float]:
    found = section.numbers(key) or NO_CLIP
    if len(found) != 2 or not (found[0] <= found[1] and found[0] < math.inf and found[1] > -math.inf):
        raise section.refuse(key, "must be a low and a high limit")
    return found[0], found[1]


def bounds_of_each(section: Settings, key: str, count: int) -> list[tuple[float, float]]:
    if section.get(key) is None:
        return [NO_CLIP] * count
    if len(section.listed_sections(key)) != count:
        raise section.refuse(key, f"must list a low and a high limit for each of {counted(count, 'joint')}")
    return [bounds(section.child(key), str(index)) for index in range(count)]


def frames(section: Settings, key: str = "history_length") -> int:
    return 1 if section.get(key) is None else max(whole_numbers(section, key)[0], 1)


def plain_term(section: Settings, name: str) -> Term:
    """A slot with the section's clip, scale and history. `recognised` makes it a term that the model computes."""
    low, high = bounds(section, "clip")
    scale = numbers(section, "scale", default=1.0)
    return Term(
        name,
        size=len(scale) if len(scale) > 1 else None,
        clip=None if (low, high) == NO_CLIP else Clip((low,), (high,)),
        scale=scale[:1] if len(set(scale)) == 1 else scale,
        history=frames(section),
        supplied=True,
        place=place_of(section),
    )


def place_of(section: Settings) -> str:
    return Settings(section.path, section.root, section.keys[:-1]).place(section.keys[-1])


def recognised(slot: Term, name: str | None, known: Circumstances, joints: Names | None = None) -> Term:
    """`slot` as the term `name`. It stays a slot if the file gives it another size than that term has."""
    if name in JOINT_TERMS:
        size = len(joints or known.order or ())
    else:
        size = 3 if name in BASE_TERMS else 2 if name == "clock" else len(known.driven or ())
    if name is None or slot.size not in (None, size):
        return slot
    joints = joints if name in JOINT_TERMS and joints != known.order else None
    return replace(slot, name=name, size=size or None, joints=joints, supplied=False)


def python_name(section: Settings, key: str) -> tuple[str, bool]:
    """The name of a function or a class, and whether it is the trainer's own. A user's may do anything."""
    module, _, name = section.text(key).replace(":", ".").rpartition(".")
    return name, module.startswith(_TRAINERS)


def with_history(terms: Sequence[Term], flat: Sequence[bool]) -> Observed:
    """Terms whose history is not `flat` are joined frame by frame, which makes it a history of the whole input."""
    if all(is_flat or term.history == 1 for term, is_flat in zip(terms, flat, strict=True)):
        return Observed(tuple(terms))
    if any(flat) or len({term.history for term in terms}) > 1:
        raise ask_for_terms(terms[0].place, "only some terms flatten their history, so they do not form one input.")
    return Observed(tuple(replace(term, history=1) for term in terms), terms[0].history)
