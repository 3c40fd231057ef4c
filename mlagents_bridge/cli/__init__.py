"""The `mla-adapt` command line, and the arguments that its commands share.

Each command is a module with `configure(parser)` and `run(args)`. Slow imports wait until `run`, so --help is quick.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import math
import sys
from collections.abc import Callable, Sequence

from ..errors import BridgeError
from ..text import quoted
from ..version import __version__
from . import console

COMMANDS = ("inspect", "check", "agent", "play", "script")
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    name = words.pop(0) if words and words[0] in COMMANDS else "adapt"
    command = importlib.import_module(f".{name}", __name__)
    parser = argparse.ArgumentParser(
        prog="mla-adapt" if name == "adapt" else f"mla-adapt {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.configure(parser)
    parser.add_argument("--version", action="version", version=f"mlagents_bridge {__version__}")
    args = parser.parse_args(words)
    as_json = getattr(args, "json", False)
    try:
        return int(command.run(args))
    except BridgeError as error:
        console.refuse(error, as_json)
    except MemoryError:
        fix = "Close other programs, or export a smaller policy."
        console.refuse(BridgeError("There is not enough memory for this input.", "out-of-memory", fix=fix), as_json)
    except KeyboardInterrupt:
        problem = "The command was interrupted with Ctrl-C. No file was left half written."
        console.refuse(BridgeError(problem, "interrupted"), as_json)
        return _INTERRUPTED
    return 1


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--spec", help="a spec file, or the name of a shipped spec, such as discrete.yaml")
    parser.add_argument("--agent", metavar="FILE", help="the agent's prefab, scene, .demo, working model or project")
    parser.add_argument("--behavior", metavar="NAME", help="the behavior to use, if the --agent file has several")


def number(kind: type[int] | type[float], least: float, most: float = math.inf) -> Callable[[str], float]:
    """The type of an argument that must be a number from `least` to `most`."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= (value := kind(text)) <= most:
                return value
        span = f"from {least} " + ("up" if most == math.inf else f"to {most}")
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a {'whole ' * (kind is int)}number {span}")

    return parse
