"""Start and stop a built Unity player.

mlagents-envs can do this too, but it cuts ".app" and ".exe" out of the middle of a path, reads brackets as a pattern,
and lets the player write to our standard output.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ..errors import AgentError
from ..text import listed, plain, reason

_SUFFIXES = (".x86_64", ".x86", ".exe", ".app")
_SECONDS_TO_QUIT = 5


def find_player(build: Path) -> Path:
    """The program for a path as people give it: with or without its suffix, a macOS bundle, or the build's folder."""
    place = plain(build)
    fix = "Give the program that Unity's Build command wrote, such as Game.exe, Game.x86_64 or Game.app."
    try:
        found = _programs(build.absolute())
    except (OSError, ValueError) as error:
        raise AgentError(f"{place} cannot be read: {reason(error)}.", "no-build", place=place, fix=fix) from None
    if len(found) == 1:
        return found[0]
    several = f"{place} could mean several programs: {listed(path.name for path in found)}."
    raise AgentError(several if found else "There is no Unity player at this path.", "no-build", place=place, fix=fix)


def _programs(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if (bundled := path / "Contents" / "MacOS").is_dir():
        return [file for file in sorted(bundled.iterdir()) if file.is_file() and not file.name.startswith(".")]
    named = [other for suffix in _SUFFIXES if (other := Path(f"{path}{suffix}")).exists()]
    if not named and path.is_dir():
        named = [file for file in sorted(path.iterdir()) if file.suffix in _SUFFIXES]
    wanted = [file for file in named if not file.name.startswith(("UnityCrashHandler", "."))]
    return [program for file in wanted for program in _programs(file)]


@contextlib.contextmanager
def running(program: Path, port: int, graphics: bool) -> Iterator[subprocess.Popen[bytes]]:
    """Start the player, and tell it to call `port`. Afterwards it gets a moment to quit before it is killed."""
    command = [str(program), "--mlagents-port", str(port), *(() if graphics else ("-nographics", "-batchmode"))]
    quiet = subprocess.DEVNULL
    try:
        process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
    except OSError as error:
        fix = (
            "Make it executable with chmod +x."
            if isinstance(error, PermissionError) and os.name == "posix"
            else "Give a player that was built for this operating system."
        )
        problem = f"{plain(program)} cannot be started: {reason(error)}."
        raise AgentError(problem, "no-build", place=plain(program), fix=fix) from None
    try:
        yield process
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_QUIT)
    finally:
        process.kill()
        process.wait()
