"""Read the joints, gains and keyframes of an MJCF file, as MuJoCo's compiler would find them."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .. import limits
from ..errors import LimitError
from ..files.xml_text import Element
from ..spec.steps import Numbers
from ..text import quoted
from ..unity.description import Joint
from .mjcf_actuators import KINDS, Actuator, RangeSetting
from .mjcf_bodies import Body, Compiler, inertia, placed
from .mjcf_includes import expand_includes
from .robot_file import RobotFile, check_names, finite, unit, wrong_kind

_GENERATORS = ("replicate", "attach", "composite", "flexcomp")
_SAVE_EXPANDED = 'Open the file in MuJoCo\'s viewer, press "Save xml", and give the file that it writes.'
_FREE_POSITIONS = 7  # a place and a quaternion


@dataclass(frozen=True)
class _JointSettings:
    """The attributes of a <joint>, with MuJoCo's defaults."""

    type: str = "hinge"
    pos: Numbers = (0.0, 0.0, 0.0)
    axis: Numbers = (0.0, 0.0, 1.0)
    range: RangeSetting = field(default_factory=RangeSetting)
    force: RangeSetting = field(default_factory=RangeSetting)
    ref: float = 0.0
    damping: float = 0.0
    armature: float = 0.0
    frictionloss: float = 0.0

    def after(self, element: Element) -> _JointSettings:
        names = ("ref", "damping", "armature", "frictionloss")
        return _JointSettings(
            element.get("type", self.type),
            element.numbers("pos", 3, 3) or self.pos,
            element.numbers("axis", 3, 3) or self.axis,
            self.range.after(element, ""),
            self.force.after(element, "actuatorfrc"),
            *((*element.numbers(name), getattr(self, name))[0] for name in names),
        )


@dataclass(frozen=True)
class _DefaultClass:
    joint: _JointSettings = _JointSettings()
    actuator: Actuator = field(default_factory=Actuator)


@dataclass(frozen=True)
class _WrittenJoint:
    element: Element
    settings: _JointSettings
    body: Body
    frames: tuple[Element, ...]  # between the body and the joint


_Classes = dict[str, _DefaultClass]


def read_mjcf(root: Element, path: Path) -> RobotFile:
    included = expand_includes(root, path)
    compiler, classes = _compiler(root), {"main": _DefaultClass()}
    for section in root.all("default"):
        _read_class(section, "main", classes["main"], classes)
    world = Element("worldbody", {}, root.place, root.error, _inside(root, "worldbody"))
    trees = [
        list(_joints(Body((*frames, element)), name, classes))
        for element, frames, name in _contents(world, (), "main")
        if element.tag == "body"
    ]
    written = _driven(trees)
    actuators = defaultdict(list)
    for element in _inside(root, "actuator"):
        actuator = _class(element, "main", classes).actuator.after(element)
        actuators[element.get("joint") or element.get("jointinparent")].append(actuator)
    with np.errstate(all="ignore"):
        joints = tuple(_joint(joint, actuators[joint.element.get("name")], compiler) for joint in written)
    by_ratio = tuple(joint.name for joint in joints if any(each.has_ratio for each in actuators[joint.name]))
    return RobotFile(path, joints, _keyframes(root, trees, joints), included, by_ratio)


def _inside(root: Element, section: str) -> list[Element]:
    """A section may be written several times."""
    return [child for element in root.all(section) for child in element.children]


def _compiler(root: Element) -> Compiler:
    angle, autolimits, eulerseq = "degree", "true", "xyz"
    written: dict[str, str] = {}
    for element in root.all("compiler"):
        angle = element.choice("angle", "degree", "radian") or angle
        autolimits = element.choice("autolimits", "true", "false") or autolimits
        if not re.fullmatch("[xyzXYZ]{3}", eulerseq := element.get("eulerseq", eulerseq)):
            raise element.refuse(f"eulerseq is {quoted(eulerseq[:60])}.", 'Write three axes, such as "xyz".')
        written |= element.attributes
    changes_masses = written.get("inertiafromgeom") == "true" or "settotalmass" in written
    return Compiler(math.radians(1) if angle == "degree" else 1.0, autolimits == "true", eulerseq, not changes_masses)


def _read_class(section: Element, name: str, values: _DefaultClass, classes: _Classes) -> None:
    for element in section.children:
        if element.tag == "joint":
            values = replace(values, joint=values.joint.after(element))
        elif element.tag in KINDS:
            values = replace(values, actuator=values.actuator.after(element))
    classes[name] = classes[section.get("class", name)] = values
    for inner in section.all("default"):
        if inner.get("class", "main") in classes:
            problem = f"the default class {quoted(inner.get('class', 'main'))} is defined twice."
            raise inner.refuse(problem, 'Give this one a name of its own, with class="...".')
        _read_class(inner, inner.get("class"), values, classes)


def _class(element: Element, inherited: str, classes: _Classes) -> _DefaultClass:
    if (name := element.get("class") or inherited) not in classes:
        fix = "Check the name. If another file defines the class and includes this one, give that file."
        raise element.refuse(f"there is no default class {quoted(name)}.", fix)
    return classes[name]


def _contents(
    parent: Element, frames: tuple[Element, ...], name: str
) -> Iterator[tuple[Element, tuple[Element, ...], str]]:
    """What a body holds, also inside frames. Each element comes with those frames and the class that it inherits."""
    name = parent.get("childclass") or name
    for element in parent.children:
        if element.tag == "frame":
            yield from _contents(element, (*frames, element), name)
        elif element.tag in _GENERATORS and not _is_scenery(element):
            raise element.refuse(f"<{element.tag}> can add joints, and only MuJoCo can expand it.", _SAVE_EXPANDED)
        else:
            yield element, frames, name


def _is_scenery(element: Element) -> bool:
    """Such as stairs that are made by repeating a box."""
    return all(inner.tag in ("replicate", "frame", "body", "geom", "site", "light") for inner in element.walk())


def _joints(body: Body, inherited: str, classes: _Classes) -> Iterator[_WrittenJoint]:
    """Those of `body` and then those of its children. This also fills in `body`."""
    children = []
    for element, frames, name in _contents(body.placing[-1], (), inherited):
        if element.tag == "joint":
            yield _WrittenJoint(element, _class(element, name, classes).joint.after(element), body, frames)
        elif element.tag == "freejoint":
            yield _WrittenJoint(element, _JointSettings("free"), body, frames)
        elif element.tag == "body":
            children.append((Body((*frames, element)), name))
        elif element.tag == "inertial":
            body.inertial = (*frames, element)
        body.has_geoms |= element.tag in ("geom", "replicate")
    for child, name in children:
        body.children.append(child)
        yield from _joints(child, name, classes)


def _driven(trees: list[list[_WrittenJoint]]) -> list[_WrittenJoint]:
    """Leave out the floating base. A free body without other joints, such as a ball, is no part of the robot."""
    floating = [tree for tree in trees if len(tree) > 1 and tree[0].settings.type == "free"]
    if len(floating) > 1:
        problem = f"a second robot floats on this free joint. The first is at {floating[0][0].element.place}."
        raise floating[1][0].element.refuse(problem, "Give a file that holds only one robot.")
    joints = [joint for tree in trees for joint in tree if joint is not tree[0] or joint.settings.type != "free"]
    for joint in joints:
        if joint.settings.type not in ("hinge", "slide"):
            raise wrong_kind(joint.element, joint.settings.type)
    check_names([joint.element for joint in joints])
    return joints


def _joint(written: _WrittenJoint, actuators: list[Actuator], compiler: Compiler) -> Joint:
    settings, frame = written.settings, placed(written.frames, compiler)
    slides = settings.type == "slide"
    scale = 1.0 if slides else compiler.angle
    low, high = settings.range.limits(compiler.autolimits)
    axis = unit((frame[:3, :3] @ settings.axis).tolist(), written.element)
    armature = settings.armature + sum(actuator.armature * actuator.gear * actuator.gear for actuator in actuators)
    passive = settings.damping + sum(actuator.damping * actuator.gear * actuator.gear for actuator in actuators)
    effort = sum(actuator.effort(compiler.autolimits) for actuator in actuators) or math.inf
    servos, moved = [actuator for actuator in actuators if actuator.is_servo], None
    if any(servo.has_ratio for servo in servos):
        moved = inertia(written.body, (frame @ (*settings.pos, 1))[:3], axis, slides, compiler)
    dampings = [servo.servo_damping(None if moved is None else moved + armature) for servo in servos]
    stiffness = finite(sum(servo.stiffness for servo in servos)) or None
    return Joint(
        written.element.get("name"),
        settings.type,
        low=finite(low * scale),
        high=finite(high * scale),
        effort=finite(min(settings.force.largest(compiler.autolimits), effort)),
        stiffness=stiffness,
        damping=finite(sum(filter(None, dampings), 0.0)) if stiffness and None not in dampings else None,
        pose=finite(settings.ref * scale) or 0.0,
        body=written.body.placing[-1].get("name"),
        axis=axis,
        passive_damping=finite(passive) or 0.0,
        armature=finite(armature) or 0.0,
        friction=finite(settings.frictionloss) or 0.0,
    )


def _keyframes(root: Element, trees: list[list[_WrittenJoint]], joints: tuple[Joint, ...]) -> dict[str, Numbers]:
    """A keyframe is in radians, whatever the compiler's unit. One that stops early leaves the rest as it is drawn."""
    places, size = [], 0
    for written in (joint for tree in trees for joint in tree):
        is_free = written.settings.type == "free"
        places += [] if is_free else [size]
        size += _FREE_POSITIONS if is_free else 1
    keyframes, keys = {}, [key for key in _inside(root, "keyframe") if key.get("name")]
    if len(keys) * len(joints) > limits.SPEC_VALUES:
        problem = f"the keyframes hold more than {limits.SPEC_VALUES:,} positions, which is the limit."
        raise LimitError(problem, place=keys[0].place, fix="Remove those that you do not need.")
    for key in keys:
        qpos = key.numbers("qpos")
        if len(qpos) > size or not all(map(math.isfinite, qpos)):
            problem = f"the keyframe {quoted(key.get('name'))} has {len(qpos)} positions"
            raise key.refuse(f"{problem}, and the joints take {size} finite ones.", "Correct its qpos, or remove it.")
        pairs = zip(places, joints, strict=True)
        keyframes[key.get("name")] = tuple(qpos[at] if at < len(qpos) else joint.pose for at, joint in pairs)
    return keyframes
