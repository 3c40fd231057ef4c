"""A running Unity player or Editor, through mlagents-envs. This is the only module that imports that package.

Python is the server and Unity calls it. The package's own server listens on every interface, without a password,
and can wait for ever in the handshake, so `_Link` takes its place.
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

from ..errors import AgentError, MissingExtraError
from ..text import plain
from .behavior import Behavior
from .behavior_spec import behavior_from_spec
from .live_images import put_channels_first
from .player import find_player, running

EDITOR_PORT = 5004
_SEARCH_STEPS = 25  # a behavior is unknown until one of its agents asks for a decision
_MESSAGE_BYTES = 1024**3  # gRPC's own limit of 4 MB is a few uncompressed cameras
_OK, _QUIT = 200, 400

_PYTHON_ADVICE = (
    "mlagents-envs 1.1.0 runs on Python 3.10.1 to 3.10.12 only. Install this package into the environment that holds "
    "ML-Agents, or into a new one with Python 3.10.12."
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
        raise AgentError(f"Unity connected, but no agent asked for a decision. {_Link.AGENT_ADVICE}", "no-behavior")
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
        link = _Link((0 if program else EDITOR_PORT) if port is None else port, timeout)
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
    wrong_python = "" if suits else f"This is Python {platform.python_version()}, and {_PYTHON_ADVICE}"
    try:
        import mlagents_envs
    except ImportError:
        if suits:
            raise MissingExtraError(task, "mlagents-envs", "unity") from None
        raise AgentError(f"{task} needs mlagents-envs. {wrong_python}", MissingExtraError.code) from None
    version = str(getattr(mlagents_envs, "__version__", "unknown"))
    try:
        if version.startswith("0."):
            raise ImportError("it is too old")
        import mlagents_envs.environment
    except Exception as error:  # beside the wrong protobuf or Python it fails in several ways
        raise AgentError(
            f"{task} needs mlagents-envs 1.1.0. Version {plain(version)} is installed, and cannot be used: "
            f"{plain(str(error).partition(chr(10))[0].rstrip('.'))}. "
            + (wrong_python or 'In the mlagents_bridge folder, run: pip install ".[unity]"'),
            MissingExtraError.code,
        ) from None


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


def _environment(link: _Link, seed: int, time_scale: float | None) -> Any:
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

    class Environment(UnityEnvironment):
        @staticmethod
        def _get_communicator(*_: object) -> _Link:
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
        reason = plain(" ".join(str(error).split()))
        raise AgentError(f"mlagents-envs cannot use what Unity sent: {reason}", "bad-environment") from error


class _Link:
    """The communicator of a UnityEnvironment. Each call from Unity waits in `Exchange` for our next message."""

    AGENT_ADVICE = "An agent needs Behavior Type set to Default, and a Decision Requester or calls to RequestDecision."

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
            raise AgentError(
                f"Port {port} cannot be opened. Stop the program that uses it, such as mlagents-learn, or choose "
                "another with --port. The Editor calls the one in Project Settings > ML-Agents.",
                "port-in-use",
            ) from None
        self._server.start()

    def Exchange(self, request: Any, _context: object) -> Any:
        self._calls.put(request)
        answer = self._answers.get()
        if answer.header.status == _QUIT:
            self._answers.put(answer)  # for any later call as well, so that no thread is left waiting
        return answer

    def initialize(self, inputs: Any, _poll: object = None) -> Any:
        advice = (
            "The build's first scene must hold an Agent. On a machine without a display, add --no-graphics."
            if self.process
            else "Start this command first, then press Play in a scene that holds an Agent. "
            "Project Settings > ML-Agents must have Connect to Trainer on, and the same port."
        )
        greeting = self._receive(f"Unity did not connect to 127.0.0.1:{self.port}", advice)
        self._version = greeting.rl_initialization_output.package_version
        self.exchange(inputs)
        return greeting

    def exchange(self, inputs: Any, _poll: object = None) -> Any:
        self._answers.put(self._message(header={"status": _OK}, unity_input=inputs))
        advice = f"The scene may be paused or stopped, or no agent asks for decisions. {self.AGENT_ADVICE}"
        output = self._receive("Unity connected, but then sent nothing", advice)
        put_channels_first(output, self._version)
        return output

    def close(self) -> None:
        if self._open:
            self._open = False
            self._answers.put(self._message(header={"status": _QUIT}))
            self._server.stop(grace=1).wait()

    def _receive(self, silence: str, advice: str) -> Any:
        deadline = time.monotonic() + self._timeout
        while True:
            with contextlib.suppress(queue.Empty):
                call = self._calls.get(timeout=0.1)  # short, because on Windows Ctrl-C cannot break into a wait
                break
            if self.process and (status := self.process.poll()) is not None:
                message = f"{silence}: the build quit with status {status}. Its Player.log says why. {advice}"
                raise AgentError(message, "unity-stopped")
            if not time.monotonic() < deadline:
                message = f"{silence} within {self._timeout:g} s. {advice} --timeout allows more time."
                raise AgentError(message, "unity-timeout")
        if call.header.status != _OK:
            raise AgentError("Unity left Play mode or quit before the run was over.", "unity-stopped")
        return call.unity_output
