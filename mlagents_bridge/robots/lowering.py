"""Turn a spec's `robot` section, with the trainer's side files, into the other keys of a spec."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import fields, replace

from ..errors import SpecError
from ..graph.model import Port
from ..sources.source import Notes, Source
from ..spec import pairing
from ..spec.model import Agent, Continuous, EpisodeTime, Feed, Selection, Spec
from ..spec.robot import Robot, Term
from ..spec.steps import Clip, History, Offset, Reorder, Scale, Step
from ..text import counted, listed, plain, quoted
from ..unity import contract
from ..unity.description import CONTINUOUS, Slot
from .joints import by_name, described_joints, policy_joints, require_joints
from .robot_file import RobotFile
from .sensor import TIME, RobotSensor, reordering, values_of
from .side_files import read_side_files

_EXAMPLES = {
    "rate": "NUMBER  # decisions a second: 1 / (time step * decimation)",
    "pose": "[NUMBER, ...]  # each joint's default position, or the name of a keyframe",
    "stiffness": "NUMBER  # or one for each joint",
    "damping": "NUMBER  # or one for each joint",
    "action_scale": "NUMBER  # target = pose + action_scale * action",
    "observe": "[TERM, ...]  # the policy's input in order, such as angular_velocity, gravity, joint_positions",
}


def lowered(spec: Spec, source: Source, file: RobotFile, notes: Notes) -> Spec:
    """`spec` with inputs, actions and slots in place of `robot`. What was read or assumed goes into `notes`."""
    stated = spec.robot or Robot()
    _refuse_other_wiring(spec, source)
    robot = _merged(read_side_files(source, file, stated, notes), stated, source.name)
    order = policy_joints(robot, file, notes)
    acted = robot.action_joints or order
    require_joints([*acted, *file.names], file.names, "action_joints", plain(file.path.name), robot.place)
    head = _head(spec, source, acted, file)
    _refuse_open_keys(robot, file)
    joints, sensor = described_joints(robot, order, file, notes), RobotSensor(file.names, order, len(acted))
    pose = {joint.name: joint.pose for joint in joints}
    to_action = (*head.then, *([robot.action_clip] if robot.action_clip else []))
    port, frames = _observation_input(spec, source, sensor.total(robot.observe or ())), robot.history or 1
    terms = sensor.fitted(
        robot.observe or (), _size(port) or frames * sensor.total(robot.observe or ()), frames, robot.place
    )
    whole: list[Step] = [robot.observation_clip] if robot.observation_clip else []
    whole += [History(frames, robot.history_start or "first")] * (frames > 1)
    feed = Feed(tuple(sensor.feeds(terms, pose, to_action)), tuple(whole), place=robot.place)
    own, supplied = sensor.slots(terms)
    _note_robot(robot, file, terms, supplied, notes)
    time = values_of(own[TIME])
    return replace(
        spec,
        robot=None,
        agent=_agent(spec.agent, sum(slot.size for slot in (*own.values(), *supplied)), len(joints), len(acted)),
        inputs={**spec.inputs, port.name: feed},
        episode_start=EpisodeTime(time.name, time.start, time.stop),
        continuous=replace(head, then=(*to_action, *_to_targets(robot, acted, pose, file))),
        rate=robot.rate,
        slots=(*own.values(), *supplied, *(Slot(CONTINUOUS, i, 1, name) for i, name in enumerate(file.names))),
        joints=joints,
    )


def _refuse_other_wiring(spec: Spec, source: Source) -> None:
    """What a hand-written spec did for the same robot would be done twice."""
    if any(port.name == contract.VERSION_NUMBER for port in source.model.outputs):
        problem = f"{source.name} is a model for ML-Agents already, so a robot cannot be put around it."
        raise SpecError(problem, place=source.name, fix="Give the trainer's own policy, or leave out the robot.")
    steps = spec.continuous.then if spec.continuous else ()
    if steps[:1] == (Clip((-1.0,), (1.0,)),) and isinstance(steps[-1], Scale) and len(steps) == 2:
        steps = ()  # rl_games does this to the network's output, and its export leaves that out
    clashes = {
        "inputs": pairing.fed_sensors(spec.inputs.values()),
        "the scale, offset or reorder under actions": any(isinstance(x, (Scale, Offset, Reorder)) for x in steps),
        "actions.discrete": spec.discrete,
        "episode_start": spec.episode_start,
        "gym_wrapper": spec.gym_wrapper,
        "slots": spec.slots,
    }
    if found := [key for key, value in clashes.items() if value]:
        problem = f"a robot model has a fixed sensor and fixed actions, so it cannot use {' or '.join(found)}."
        raise SpecError(problem, place=spec.place, fix="Remove that, and describe the policy under `robot`.")
    if spec.rate and spec.robot and spec.robot.rate not in (None, spec.rate):
        raise SpecError("`rate` and `robot.rate` differ.", place=spec.place, fix="Keep one.")


def _merged(found: Robot, stated: Robot, name: str) -> Robot:
    """The spec wins, key by key."""
    if found.action_offset == found.pose:  # it then follows the spec's pose
        found = replace(found, action_offset=None)
    given = {key.name: value for key in fields(Robot) if (value := getattr(stated, key.name)) is not None}
    says_more = given.keys() - {"file", "settings", "place"}
    places = ([found.place] if found != Robot() else []) + ([stated.place] if says_more else [])
    given["place"] = " with ".join(places) or name
    return replace(found, **given)


def _refuse_open_keys(robot: Robot, file: RobotFile) -> None:
    in_file = {key for key in ("stiffness", "damping") if all(getattr(x, key) is not None for x in file.joints)}
    if keys := [key for key in _EXAMPLES if getattr(robot, key) is None and key not in in_file]:
        lines = "".join(f"\n    {key}: {_EXAMPLES[key]}" for key in keys)
        raise SpecError(
            f"No file says how the policy was trained: {', '.join(keys)}.\n"
            "If the run has a deploy.yaml or an env.yaml, keep it in the run's params folder.",
            "open-choice",
            fix=f"Otherwise fill in these lines in a spec file, and pass that file as --spec:\n  robot:{lines}"
            "\nThe file specs/robot.yaml explains each key.",
        )


def _size(port: Port) -> int:
    """For one agent, or 0 if the policy leaves it open."""
    shape = port.shape or (None,)
    return math.prod(size or 0 for size in shape[1:] or shape)


def _head(spec: Spec, source: Source, acted: Sequence[str], file: RobotFile) -> Continuous:
    """The spec's continuous actions, if the policy has one for each joint. An output may hold a spread after those."""
    head = spec.continuous or Continuous()
    outputs = [port for port in source.model.outputs if port.name not in source.memory.values()]
    sizes = [source.actions.size] if source.actions else list(map(_size, outputs))
    fitting = {len(acted)} if source.actions else {0, len(acted), 2 * len(acted)}
    if len(acted) < len(file.joints) and sizes == [len(acted)] and not (head.outputs or source.actions):
        return replace(head, outputs=(Selection(outputs[0].name),))  # the agent's size would not lead to it
    if head.outputs or fitting & set(sizes):
        return head
    raise SpecError(
        f"{source.name} gives {counted(sizes[0], 'continuous action')}, but {plain(file.path.name)} has "
        f"{counted(len(acted), 'joint')} to move: {listed((name[:80] for name in acted), 40)}.",
        "robot-mismatch",
        place=source.name,
        fix="Use the robot file that the policy was trained with. If the policy moves only some of the joints, list "
        "those under `robot.action_joints`.",
    )


def _observation_input(spec: Spec, source: Source, total: int) -> Port:
    """The other inputs are left to inference, which finds the memory among them."""
    ports = [port for port in source.model.inputs if port.name not in {*spec.inputs, *spec.memory, *source.memory}]
    for is_likely in (lambda x: _size(x) != 1, lambda x: "obs" in x.name.lower(), lambda x: _size(x) == total):
        ports = list(filter(is_likely, ports)) or ports
    ports = [port for port in ports if len(port.shape or ()) < 3] or ports  # a recurrent state has three axes
    if len(ports) != 1:
        problem = f"a robot's terms feed one input, but the inputs left for them are: {listed(x.name for x in ports)}."
        fix = "Name the state of a recurrent policy under `memory`, or export the policy with one observation."
        raise SpecError(problem, "open-choice", place=source.name, fix=fix)
    return ports[0]


def _agent(stated: Agent, size: int, joints: int, acted: int) -> Agent:
    """Inference looks for an output of the agent's size, so that size stays open if the policy moves fewer joints."""
    if stated.sensors not in (None, ((size,),)) or stated.continuous not in (None, joints) or stated.branches:
        problem = f"the agent does not fit the robot model, which has one sensor of {size} values and {joints} actions."
        fix = f"Set Space Size to {size} and Continuous Actions to {joints}, with no other sensors or branches."
        raise SpecError(problem, "robot-mismatch", place=stated.place, fix=fix)
    return Agent(((size,),), joints if acted == joints else None, (), place=stated.place)


def _to_targets(robot: Robot, acted: Sequence[str], pose: dict[str, float], file: RobotFile) -> list[Step]:
    """From the policy's actions to targets in the robot file's order. A joint without an action holds its pose."""

    def column(key: str, values: object, others: dict[str, float]) -> tuple[float, ...]:
        own = {} if values is None else by_name(values, acted, key, robot, file)  # type: ignore[arg-type]
        return tuple((others | own).values())

    steps = [*reordering(acted, file.names)]
    steps.append(Scale(column("action_scale", robot.action_scale, dict.fromkeys(pose, 0.0))))
    steps.append(Offset(column("action_offset", robot.action_offset, pose)))
    if robot.target_clip:
        ends = zip(robot.target_clip, (-math.inf, math.inf), strict=True)
        low, high = (column("target_clip", values, dict.fromkeys(pose, end)) for values, end in ends)
        if any(least > most or least == math.inf or most == -math.inf for least, most in zip(low, high, strict=True)):
            raise SpecError("a low of target_clip is above its high.", place=robot.place, fix="Write [lows, highs].")
        steps.append(Clip(low, high))
    return steps


def _note_robot(robot: Robot, file: RobotFile, terms: Sequence[Term], supplied: Sequence[Slot], notes: Notes) -> None:
    names = (plain(term.name[:80]) + f" ({term.history} frames)" * (term.history > 1) for term in terms[:40])
    notes.note(
        "robot",
        f"This is a robot model with {counted(len(file.joints), 'joint')}. Its actions are joint targets, and it must "
        f"decide {robot.rate:g} times a second. The policy observes {', '.join(names)}.",
    )
    for slot in supplied:
        notes.note("supplied-term", f"Your own code puts the term {quoted(slot.name[:80])} into {values_of(slot)}.")
