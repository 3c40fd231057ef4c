"""Read the `robot` section of a spec."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .paths import read_path
from .robot import JOINT_TERMS, TERMS, PerJoint, Robot, Term
from .slot_loader import read_rate
from .step_loader import read_bounds, read_history
from .steps import Clip
from .tree import Entry, shown, suggest


def read_robot_section(node: Entry, folder: Path) -> Robot:
    readers: dict[str, Callable[[Entry, str], Any]] = {
        **dict.fromkeys(("file", "settings"), partial(read_path, folder=folder)),
        "rate": lambda entry, _: read_rate(entry),
        **dict.fromkeys(("joints", "action_joints"), _names),
        "pose": _pose,
        **dict.fromkeys(("stiffness", "damping", "action_scale", "action_offset"), _per_joint),
        **dict.fromkeys(("action_clip", "observation_clip"), _clip),
        "target_clip": _target_clip,
        "observe": _terms,
    }
    found = node.fields("robot", (*readers, "history"))
    robot = Robot(**{key: read(found[key], key) for key, read in readers.items() if key in found}, place=node.place)
    return replace(robot, **_history(found))


def _positive(node: Entry, key: str) -> float:
    if (value := node.number(key)) < 1e-6:
        raise node.expected(key, "above zero")
    return value


def _names(node: Entry, key: str) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for entry in node.several():
        if (name := entry.text(key, "a joint's name")) in names:
            raise entry.refuse(f"{key} names {shown(name)} twice.", "Name each joint once.")
        names[name] = None
    if not names:
        raise node.expected(key, "a list of the joints' names")
    return tuple(names)


def _per_joint(node: Entry, key: str, infinite: bool = False) -> PerJoint:
    if isinstance(node.value, dict):
        return {name: entry.number(key, infinite) for name, entry in node.value.items()}
    return node.numbers(key, infinite)


def _pose(node: Entry, key: str) -> PerJoint | str:
    is_name = isinstance(node.value, str) and not (node.bare and node.numeric)
    return node.text(key, "a keyframe's name, or numbers") if is_name else _per_joint(node, key)


def _clip(node: Entry, key: str) -> Clip:
    if node.numeric:
        limit = _positive(node, key)
        return Clip((-limit,), (limit,), place=node.place)
    return Clip(*read_bounds(node, key, infinite=True), place=node.place)


def _target_clip(node: Entry, key: str) -> tuple[PerJoint, PerJoint]:
    if len(ends := node.several()) == 2 and any(isinstance(end.value, dict) for end in ends):
        return _per_joint(ends[0], key, True), _per_joint(ends[1], key, True)
    return read_bounds(node, key, infinite=True)


def _history(found: dict[str, Entry]) -> dict[str, Any]:
    if "history" not in found:
        return {}
    step = read_history(found["history"], start="first")
    return {"history": step.frames, "history_start": step.start}


def _terms(node: Entry, key: str) -> tuple[Term, ...]:
    if not isinstance(node.value, list) or not node.value:
        raise node.expected(key, "a list of terms, such as [angular_velocity, gravity, joint_positions]")
    return tuple(map(_term, node.value))


def _term(node: Entry) -> Term:
    if not isinstance(node.value, dict):
        name, settings = node.text("a term", "a name such as gravity"), Entry({}, node.place)
    elif len(node.value) == 1:
        ((name, settings),) = node.value.items()
    else:
        fix = "Give each term its own dash, and put its settings in braces: - gravity: {scale: 2}"
        raise node.refuse("an entry of observe must be one term.", fix)
    own = ("joints",) if name in JOINT_TERMS else ("period",) if name == "clock" else ()
    found = settings.fields(f"the term {shown(name)}", ("scale", "clip", "history", *own, "size"))
    if name not in TERMS and "size" not in found:  # or a typing error would become a slot that nobody fills
        fix = (
            f"{suggest(name, TERMS)} If your own code will supply it, give its size, as in height_scan: {{size: 187}}."
        )
        raise node.refuse(f"{shown(name)} is not a known term.", fix)
    if name in TERMS and "size" in found:
        fix = "Remove size. If your own code will supply these values, give them another name."
        raise found["size"].refuse(f"the size of {name} is known.", fix)
    if name == "clock" and "period" not in found:
        raise node.refuse("clock needs the length of its cycle.", "Write it in seconds, as in clock: {period: 0.8}.")
    return Term(
        name,
        size=found["size"].whole("size", 1) if "size" in found else None,
        clip=_clip(found["clip"], "clip") if "clip" in found else None,
        scale=found["scale"].numbers("scale") if "scale" in found else (1.0,),
        period=_positive(found["period"], "period") if "period" in found else None,
        joints=_names(found["joints"], "joints") if "joints" in found else None,
        place=node.place,
        **_history(found),
    )
