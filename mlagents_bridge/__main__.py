"""The `mla-adapt` process, which is also `python -m mlagents_bridge`: its start-up, signals, streams and exit."""

import errno
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, TextIO

from .cli import console, main
from .errors import BridgeError, OutputError
from .text import reason

_READER_GONE = (errno.EPIPE, errno.EINVAL)  # as after `| head`; Windows gives EINVAL


def run() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting numpy's threads costs more than they would save
    gc.set_threshold(200_000)  # imports and graphs make many objects, and almost no cycles
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # exiting this way runs every clean-up
    sys.stdout = stdout = _GuardedStream(sys.stdout)
    sys.stderr = _GuardedStream(sys.stderr)
    status = _exit_status()
    stdout.flush()
    if stdout.failure and stdout.failure.errno not in _READER_GONE:
        problem = f"The command ran, but its report could not be printed: {reason(stdout.failure)}."
        console.refuse(OutputError(problem, place="standard output", fix="Send the output to another place."), False)
    if "gymnasium" not in sys.modules:  # environments and SB3 zips run the user's code, which may have left files open
        gc.freeze()  # the last collection takes a fifth of a short run, and our own objects need no clean-up
    sys.exit(status or int(stdout.failure is not None))


def _exit_status() -> int | str | None:
    try:
        return main()
    except SystemExit as stop:  # after --help, wrong usage or SIGTERM
        return stop.code
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        problem = f"mlagents_bridge failed with {type(error).__name__}: {reason(error)}. No file was left half written."
        fix = (
            "Run the command again with `python -X dev -m mlagents_bridge` in place of `mla-adapt`. Send the command "
            "and all that it prints to the project's issue tracker, with the model and the spec if you can share them."
        )
        console.refuse(BridgeError(problem, "internal-error", fix=fix), "--json" in sys.argv)
        return 1


class _GuardedStream:
    """A standard stream that may be closed or full. A failed write is kept as `failure`, and the work goes on."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or open(os.devnull, "w")  # noqa: SIM115 (it stays open as long as the process)
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *args: str) -> None:
        try:
            action(*args)
        except OSError as error:
            self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())  # or Python tries again as it exits


if __name__ == "__main__":
    run()
