"""Play an adapted model as ML-Agents would, and print its return, or how far a robot walks.

  mla-adapt play out.onnx --gym CartPole-v1    tests the file
  mla-adapt play G1.onnx --mjcf g1.xml         tests a robot's file, in MuJoCo
  mla-adapt play out.onnx --editor             tests the scene: start this command, then press Play

The model runs in onnxruntime. --gym needs the "gym" extra, and --mjcf needs the "mujoco" extra.
--build and --editor need the "unity" extra.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..text import counted
from . import console, number

if TYPE_CHECKING:
    from ..playing.in_mujoco import WalkReport
    from ..playing.scores import PlayReport

_TIMEOUT = 60.0
_EPISODES = 10
_COMMAND = (0.5, 0.0, 0.0)
_SECONDS = 20.0
_ONLY_WITH = {
    "episodes": ("gym", "build", "editor"),
    "max_steps": ("gym", "build", "editor"),
    "command": ("mjcf",),
    "seconds": ("mjcf",),
    "viewer": ("mjcf",),
    "episode_start": ("gym",),
    "behavior": ("build", "editor"),
    "timeout": ("build", "editor"),
    "port": ("build", "editor"),
    "time_scale": ("build", "editor"),
    "no_graphics": ("build",),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="an adapted model, or one that ML-Agents trained")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--gym", metavar="ID", help="a Gymnasium id; write module:ID for an environment of your own")
    where.add_argument("--mjcf", metavar="FILE", type=Path, help="the MJCF file of a robot to walk in MuJoCo")
    where.add_argument("--build", metavar="PATH", type=Path, help="a Unity build to start")
    where.add_argument("--editor", action="store_const", const=True, help="wait for Play in the Unity Editor")
    add = parser.add_argument
    add("--episodes", metavar="N", type=number(int, 1), help="how many to play (default: 10)")
    add("--seed", metavar="N", type=number(int, 0, 2**31 - 1), default=0, help="the random seed (default: 0)")
    add("--deterministic", action="store_true", help="play as if Deterministic Inference were ticked in Unity")
    add("--max-steps", metavar="N", type=number(int, 1), help="cut an episode off after this many decisions")
    add("--json", action="store_true", help="print one JSON object")
    add = parser.add_argument_group("in Gymnasium").add_argument
    add("--episode-start", metavar="VALUE", help="the episode_start of your spec, such as obs_0[4:5]")
    add = parser.add_argument_group("in MuJoCo").add_argument
    speeds = "m/s forward, m/s to the left, and rad/s of turning left (default: 0.5 0 0)"
    add("--command", metavar=("X", "Y", "YAW"), nargs=3, type=number(float, -100, 100), help=speeds)
    add("--seconds", metavar="S", type=number(float, 0.001, 86_400), help="how long to walk (default: 20)")
    add("--viewer", action="store_const", const=True, help="watch the robot in MuJoCo's viewer")
    add = parser.add_argument_group("in Unity").add_argument
    add("--behavior", metavar="NAME", help="the behavior to play, if the model fits several")
    add("--timeout", metavar="SECONDS", type=number(float, 0.1), help="how long to wait for Unity (default: 60)")
    add("--port", metavar="N", type=number(int, 1, 65535), help="default: 5004 for the Editor, a free one for a build")
    add("--time-scale", metavar="X", type=number(float, 0.01, 100), help="run the scene this many times faster")
    add("--no-graphics", action="store_const", const=True, help="start the build without a window; cameras see nothing")
    parser.set_defaults(usage_error=parser.error)


def run(args: argparse.Namespace) -> int:
    for option, places in _ONLY_WITH.items():
        if getattr(args, option) is not None and all(getattr(args, place) is None for place in places):
            args.usage_error(f"--{option.replace('_', '-')} needs " + " or ".join(f"--{place}" for place in places))
    with contextlib.redirect_stdout(sys.stderr):  # environments print, and standard output is for the result
        report = _play(args) if args.mjcf is None else _walk(args)
    if args.json:
        console.say_json(report.to_dict())
    else:
        console.say_findings(report.findings)
        console.say(_summary(report))
    return 0


def _play(args: argparse.Namespace) -> PlayReport:
    from ..playing import play
    from ..playing.model_runner import AgentModel

    if args.gym is None:
        AgentModel(args.model, args.deterministic)  # a bad file is refused before anyone waits for Unity
    args.episodes = args.episodes or _EPISODES
    names = ("episodes", "seed", "deterministic", "behavior", "episode_start", "max_steps")
    with _environment(args) as env, contextlib.closing(console.ProgressBar()) as progress:
        return play(args.model, env, progress=progress, **{name: getattr(args, name) for name in names})


def _walk(args: argparse.Namespace) -> WalkReport:
    from ..playing.in_mujoco import walk
    from ..playing.model_runner import AgentModel, ModelRunner

    runner = ModelRunner(AgentModel(args.model, args.deterministic), args.seed)
    with contextlib.closing(console.ProgressBar()) as progress:
        return walk(runner, args.mjcf, args.command or _COMMAND, args.seconds or _SECONDS, bool(args.viewer), progress)


@contextlib.contextmanager
def _environment(args: argparse.Namespace) -> Iterator[Any]:
    if args.gym is not None:
        before = list(sys.path)
        if ":" in args.gym:
            sys.path.append(os.getcwd())  # where `python` would find the user's module; an installed command does not
        try:
            yield args.gym
        finally:
            sys.path[:] = before
        return
    from ..agents.live import connect

    def ask_for_play(port: int) -> None:
        console.say(f"Listening on 127.0.0.1:{port}. Press Play in the Unity Editor.", sys.stderr)

    with connect(
        args.build,
        args.timeout or _TIMEOUT,
        args.port,
        seed=args.seed,
        graphics=not args.no_graphics,
        time_scale=args.time_scale,
        on_listening=ask_for_play if args.editor else None,
    ) as env:
        yield env


def _summary(report: PlayReport | WalkReport) -> str:
    from ..playing.in_mujoco import WalkReport

    if isinstance(report, WalkReport):
        forward = f"{abs(report.distance):.2f} m {'backward' if report.distance <= -0.005 else 'forward'}"
        way = f"{forward} and {abs(report.sideways):.2f} m to the {'right' if report.sideways <= -0.005 else 'left'}"
        if report.fell_at is None:
            return f"The robot went {way} in {report.seconds:g} s, and did not fall."
        return f"The robot fell after {report.fell_at:g} s. It had gone {way}."
    count = len(report.returns)
    return (
        f"Return over {counted(count, 'episode')}: {report.mean:.5g} +- {report.std:.3g} "
        f"(lowest {min(report.returns):.5g}, highest {max(report.returns):.5g}; "
        f"{sum(report.lengths) / count:.0f} decisions on average)"
    )
