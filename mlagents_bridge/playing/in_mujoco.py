"""Walk a robot model in MuJoCo, as one Unity agent that decides at the model's rate."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import MissingExtraError
from ..report import Finding, Progress, Report, warning
from ..text import counted, listed, plain
from ..unity import contract
from .model_runner import AgentModel, ModelRunner

if TYPE_CHECKING:
    from .mujoco_robot import SimulatedRobot

_AGENT = 0
_ADAPT_AS_ROBOT = "Adapt the original policy with `mla-adapt POLICY OUT --robot FILE`, and play OUT."


@dataclass(frozen=True)
class WalkReport(Report):
    """Metres forward and to the left, as the robot faced at the start. The walk ends at a fall."""

    distance: float = 0.0
    sideways: float = 0.0
    seconds: float = 0.0
    fell_at: float | None = None

    def to_dict(self) -> dict[str, Any]:
        walked = {name: getattr(self, name) for name in ("distance", "sideways", "seconds", "fell_at")}
        return {**super().to_dict(), **walked}


def walk(
    runner: ModelRunner, mjcf: Path, command: Sequence[float], seconds: float, viewer: bool, progress: Progress
) -> WalkReport:
    model = runner.model
    rate, joints = _checked_rate(model), model.description.joints
    if importlib.util.find_spec("mujoco") is None:
        raise MissingExtraError("Playing a robot", "mujoco", "mujoco")
    from .mujoco_robot import SimulatedRobot

    wanted, done = max(1, round(seconds * rate)), 0
    with _mujoco_warnings() as warned, contextlib.ExitStack() as stack:
        robot = SimulatedRobot(mjcf, joints, rate)
        show: Callable[[], bool] = lambda: True  # noqa: E731
        if viewer:
            from .mujoco_window import window

            show = stack.enter_context(window(robot, 1 / rate))
        while done < wanted and not robot.has_fallen and show():
            _decide(runner, robot, command, done / rate)
            done += 1
            progress("Decisions", done, wanted)
        travelled, fell_at = robot.travelled, done / rate if robot.has_fallen else None
    findings = (*robot.findings, *_zeros(model), *warned[:1], *runner.findings)
    return WalkReport(findings, *travelled, done / rate, fell_at)


def _decide(runner: ModelRunner, robot: SimulatedRobot, command: Sequence[float], seconds: float) -> None:
    sensed = robot.sense(command, seconds)
    observations = [np.zeros((1, *shape), np.float32) for shape in runner.model.sensors]
    observations[0][0, : len(sensed)] = sensed
    robot.act(runner.decide([_AGENT], observations, np.ones((1, sum(runner.model.branches)))).continuous[0])


def _checked_rate(model: AgentModel) -> float:
    """Refuse a model that does not say all that a simulation needs."""
    joints, rate, sensor = model.description.joints, model.description.rate, model.sensors[0]
    if not joints:
        model.refuse("is not a robot model, so it does not say which joints it drives", _ADAPT_AS_ROBOT)
    names, sensed = {joint.name for joint in joints}, model.description.robot_values
    if not model.continuous == len(joints) == len(names) or len(sensor) > 1 or sensor[0] < sensed:
        model.refuse(f"does not have the sensor and the actions for its {len(joints)} joints", _ADAPT_AS_ROBOT)
    fix = "Add `{}` to the `robot` section of a spec, and adapt the original policy again with --spec."
    if rate is None:
        model.refuse("does not say how often it decides", fix.format("rate"))
    for gain in ("stiffness", "damping"):
        if lacking := [joint.name for joint in joints if getattr(joint, gain) is None]:
            model.refuse(f"gives no {gain} for {listed(lacking, 4)}", fix.format(gain))
    return rate


def _zeros(model: AgentModel) -> list[Finding]:
    sensed = model.description.robot_values
    if not (count := sum(int(np.prod(shape)) for shape in model.sensors) - sensed):
        return []
    slots = (slot for slot in model.description.slots if contract.sensor_index(slot.tensor) is not None)
    names = [slot.name for slot in slots if slot.start >= sensed or contract.sensor_index(slot.tensor)]
    problem = f"The model got zeros for {counted(count, 'value')} that your own code must supply: {listed(names)}."
    return [warning("zeros-supplied", problem, fix="The robot may therefore walk worse here than it does in Unity.")]


@contextlib.contextmanager
def _mujoco_warnings() -> Iterator[list[Finding]]:
    """MuJoCo would print them, and write MUJOCO_LOG.TXT into the working folder."""
    import mujoco

    warned: list[Finding] = []
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda text: warned.append(warning("simulation", f"MuJoCo says: {plain(text)}")))
    try:
        yield warned
    finally:
        mujoco.set_mju_user_warning(before)
