"""Show a simulation in MuJoCo's viewer, at the speed of real life."""

from __future__ import annotations

import contextlib
import threading
import time
import warnings
from collections.abc import Callable, Iterator

import glfw
import mujoco
import mujoco.viewer
import numpy as np

from ..text import reason
from .mujoco_robot import SimulatedRobot
from .options import bad_option

_SHOWN_GROUPS = (0, 1, 2)


@contextlib.contextmanager
def window(robot: SimulatedRobot, period: float) -> Iterator[Callable[[], bool]]:
    """Give a function that shows the robot for one decision, and returns whether the window is still open."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glfw.GLFWError)
        if not glfw.init():  # the viewer would wait for ever
            raise bad_option("--viewer", "cannot open a window, because there is no display.", "Leave it out.")
    others = set(threading.enumerate())
    try:
        viewer = mujoco.viewer.launch_passive(robot.model, robot.data, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:
        fix = "On macOS, start the command with `mjpython -m mlagents_bridge` in place of `mla-adapt`."
        raise bad_option("--viewer", f"cannot open a window: {reason(error)}.", fix) from None
    due = time.monotonic()

    def show() -> bool:
        nonlocal due
        viewer.sync()
        due = max(due + period, time.monotonic())
        time.sleep(max(due - time.monotonic(), 0.0))
        return bool(viewer.is_running())

    try:
        viewer.cam.type, viewer.cam.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, robot.base
        viewer.cam.distance, viewer.cam.elevation = 3.0, -15.0
        if not np.isin(robot.model.geom_group[robot.own_geoms], _SHOWN_GROUPS).any():  # it has only collision shapes
            viewer.opt.geomgroup[:] = True
        yield show
    finally:
        viewer.close()
        for thread in set(threading.enumerate()) - others:  # Python crashes if it exits while the viewer still draws
            thread.join(2)
