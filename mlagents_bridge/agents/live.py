"""A running Unity player or Editor, through mlagents-envs. This is the only module that imports that package.

Python is the server, and Unity calls it. The package's own server listens on every interface without a password,
and can wait for ever in the handshake. `_Communicator` takes its place.
"""

from __future__ import annotations

import contextlib
import logging
import platform
import queue
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import AgentError, MissingExtraError
from ..text import plain, reason
from .behavior import Behavior
from .behavior_spec import behavior_from_spec
from .image_order import channels_first
from .player import find_player, running

EDITOR_PORT = 5004
_SEARCH_STEPS = 25  # a behavior is unknown until one of its agents asks for a decision
_MESSAGE_BYTES = 1024**3  # gRPC's own limit of 4 MB is a few uncompressed cameras
_OK, _QUIT = 200, 400

_AGENT_FIX = "Set the agent's Behavior Type to Default, and give it a Decision Requester or call RequestDecision."
_PYTHON_FIX = (
    "mlagents-envs 1.1.0 runs on Python 3.10.1 to 3.10.12 only. Install mlagents_bridge into the environment that "
    "holds ML-Agents, or into a new one with Python 3.10.12."
)


def read_live_behaviors(
    build: Path | None, timeout: float, port: int | None = None, on_listening: Callable[[int], None] | None = None
) -> tuple[Behavior, ...]:
    """The behaviors whose agents ask for a decision in the first steps. Without a build, waits for the Editor."""
    with connect(build, timeout, port, graphics=False, on_listening=on_listening) as env:
        env.reset()
        try:
            for _ in range(_SEARCH_STEPS):
                env.step()
        except AgentError:  # a scene may pause or quit after its first decisions, which have told us enough
            if not env.behavior_specs:
                raise
        behaviors = [behavior_from_spec(name, spec) for name, spec in env.behavior_specs.items()]
    if not behaviors:
        raise AgentError("Unity connected, but no agent asked for a decision.", "no-behavior", fix=_AGENT_FIX)
    return tuple(sorted(dict.fromkeys(behaviors), key=lambda behavior: behavior.name))  # teams repeat a behavior


@contextlib.contextmanager
def connect(
    build: Path | None,
    timeout: float,
    port: int | None = None,
    *,
    seed: int = 0,
    graphics: bool = True,
    time_scale: float | None = None,
    on_listening: Callable[[int], None] | None = None,
) -> Iterator[Any]:
    """An open UnityEnvironment on `build`, or on the Editor. Each answer from Unity may take `timeout` seconds.

    `on_listening` is called with the port once Unity may call.
    """
    _require_package()
    program = None if build is None else find_player(Path(build))
    with contextlib.ExitStack() as stack:
        stack.enter_context(_silenced())
        link = _Communicator((0 if program else EDITOR_PORT) if port is None else port, timeout)
        stack.callback(link.close)
        if program:
            link.process = stack.enter_context(running(program, link.port, graphics))
            stack.callback(link.close)  # first of all, so that the player hears it and quits
        if on_listening:
            on_listening(link.port)
        yield _environment(link, seed, time_scale)


def _require_package() -> None:
    task = "Talking to a Unity build or the Editor"
    suits = (3, 10, 1) <= sys.version_info[:3] <= (3, 10, 12)
    missing = MissingExtraError(task, "mlagents-envs", "unity")
    fix = missing.fix if suits else f"This is Python {platform.python_version()}, and {_PYTHON_FIX}"
    try:
        import mlagents_envs
    except ImportError:
        raise missing if suits else AgentError(missing.problem, missing.code, fix=fix) from None
    version = str(getattr(mlagents_envs, "__version__", "unknown"))
    try:
        if version.startswith("0."):
            raise ImportError("it is too old")
        import mlagents_envs.environment
    except Exception as error:  # beside the wrong protobuf or Python it fails in several ways
        found = f"Version {plain(version)} is installed, and cannot be used: {reason(error)}."
        raise AgentError(f"{task} needs mlagents-envs 1.1.0. {found}", missing.code, fix=fix) from None


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """The package logs to standard output, for instance at every message of a side channel that nobody reads."""
    logger = logging.getLogger("mlagents_envs")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _environment(link: _Communicator, seed: int, time_scale: float | None) -> Any:
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

    class Environment(UnityEnvironment):
        @staticmethod
        def _get_communicator(*_: object) -> _Communicator:
            return link

        def reset(self) -> None:
            with _explained():
                super().reset()

        def step(self) -> None:
            with _explained():
                super().step()

    engine = EngineConfigurationChannel()
    engine.set_configuration_parameters(time_scale=time_scale)
    with _explained():
        return Environment(base_port=link.port, seed=seed, side_channels=[engine])


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from mlagents_envs.exception import UnityException

    try:
        yield
    except (UnityException, RuntimeError, ValueError, LookupError, OSError) as error:  # NaN, a bad PNG, a wrong size
        problem = f"mlagents-envs cannot use what Unity sent: {plain(' '.join(str(error).split()))}"
        fix = "Look for errors in Unity's Console, or in the build's Player.log."
        raise AgentError(problem, "bad-environment", fix=fix) from error


class _Communicator:
    """The communicator of a UnityEnvironment. Each call from Unity waits in `Exchange` for our next message."""

    def __init__(self, port: int, timeout: float) -> None:
        import grpc
        from mlagents_envs.communicator_objects import unity_message_pb2, unity_to_external_pb2_grpc

        self.process: subprocess.Popen[bytes] | None = None
        self._message = unity_message_pb2.UnityMessageProto
        self._timeout, self._version, self._open = timeout, "", True
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", _MESSAGE_BYTES)]
        self._server = grpc.server(ThreadPoolExecutor(2), options=options)
        unity_to_external_pb2_grpc.add_UnityToExternalProtoServicer_to_server(self, self._server)
        try:
            if not 0 <= port <= 65535:
                raise RuntimeError(port)
            self.port = self._server.add_insecure_port(f"127.0.0.1:{port}")
        except RuntimeError:
            fix = (
                "Stop the program that uses the port, such as mlagents-learn, or choose another port with --port. "
                "The Editor calls the port that is set in Project Settings > ML-Agents."
            )
            raise AgentError(f"Port {port} cannot be opened.", "port-in-use", fix=fix) from None
        self._server.start()

    def Exchange(self, request: Any, _context: object) -> Any:
        self._calls.put(request)
        answer = self._answers.get()
        if answer.header.status == _QUIT:
            self._answers.put(answer)  # for any later call as well, so that no thread is left waiting
        return answer

    def initialize(self, inputs: Any, _poll: object = None) -> Any:
        fix = (
            "Check that the build's first scene holds an Agent. On a machine without a display, add --no-graphics."
            if self.process
            else "Start this command first, then press Play in a scene that holds an Agent. "
            "In Project Settings > ML-Agents, turn on Connect to Trainer and set the same port."
        )
        greeting = self._receive(f"Unity did not connect to 127.0.0.1:{self.port}", fix)
        self._version = greeting.rl_initialization_output.package_version
        self.exchange(inputs)
        return greeting

    def exchange(self, inputs: Any, _poll: object = None) -> Any:
        self._answers.put(self._message(header={"status": _OK}, unity_input=inputs))
        fix = f"Check that the scene is not paused, and that an agent asks for decisions. {_AGENT_FIX}"
        output = self._receive("Unity connected, but then sent nothing", fix)
        _put_channels_first(output, self._version)
        return output

    def close(self) -> None:
        if self._open:
            self._open = False
            self._answers.put(self._message(header={"status": _QUIT}))
            self._server.stop(grace=1).wait()

    def _receive(self, silence: str, fix: str) -> Any:
        deadline = time.monotonic() + self._timeout
        while True:
            with contextlib.suppress(queue.Empty):
                call = self._calls.get(timeout=0.1)  # short, because on Windows Ctrl-C cannot break into a wait
                break
            if self.process and (status := self.process.poll()) is not None:
                problem = f"{silence}, because the build quit with status {status}."
                raise AgentError(problem, "unity-stopped", fix=f"Look for the reason in the build's Player.log. {fix}")
            if not time.monotonic() < deadline:
                problem = f"{silence} within {self._timeout:g} s."
                raise AgentError(problem, "unity-timeout", fix=f"{fix} To wait longer, raise --timeout.")
        if call.header.status != _OK:
            problem = "Unity left Play mode or quit before the run was over."
            raise AgentError(problem, "unity-stopped", fix="Keep the scene playing until this command ends.")
        return call.unity_output


def _put_channels_first(output: Any, package_version: str) -> None:
    """Rewrite the images of a UnityOutputProto as [channels, height, width], which mlagents-envs 1.1.0 assumes.

    ML-Agents 2.x sends [height, width, channels]. Some later versions of com.unity.ml-agents label an uncompressed
    image channels first, but still fill it channels last.
    """
    labelled_last = package_version.startswith(("0.", "1.", "2."))
    if not labelled_last and not package_version.startswith(("3.0.0", "4.0.0")):
        return
    for agents in output.rl_output.agentInfos.values():
        for agent in agents.value:
            for observation in agent.observations:
                if len(observation.shape) == 3:
                    _rewrite_image(observation, labelled_last)


def _rewrite_image(image: Any, labelled_last: bool) -> None:
    if labelled_last:
        image.shape[:] = channels_first(tuple(image.shape))
        image.dimension_properties[:] = channels_first(tuple(image.dimension_properties))
    channels, height, width = image.shape
    if channels > 1 and len(image.float_data.data) == channels * height * width > 0:
        pixels = np.array(image.float_data.data, np.float32).reshape(height, width, channels)
        image.float_data.data[:] = pixels.transpose(2, 0, 1).ravel().tolist()
