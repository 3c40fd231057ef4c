"""The `mla-adapt` command. Each command's module has `configure(parser)` and `run(args)`, and imports lazily."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from ..errors import BridgeError
from ..version import __version__
from . import console

COMMANDS = ("inspect", "check", "agent", "play")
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
        console.refuse(
            BridgeError("There is not enough memory for this input. Nothing was written.", "out-of-memory"), as_json
        )
    except KeyboardInterrupt:
        console.refuse(BridgeError("Interrupted with Ctrl-C. No file was left half written.", "interrupted"), as_json)
        return _INTERRUPTED
    return 1
