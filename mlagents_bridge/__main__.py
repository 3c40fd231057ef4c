"""The `mla-adapt` process, which is also `python -m mlagents_bridge`. It trims start-up, which is most of a run."""

import atexit
import gc
import os
import sys

from .cli import console, main
from .errors import BridgeError


def run() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting numpy's threads costs more than they would save
    gc.set_threshold(200_000)  # imports and graphs make many objects, and almost no cycles
    status: list[int] = []
    atexit.register(_leave, status)  # registered first, so it runs after every other exit handler
    status.append(_guarded_main())
    sys.exit(status[0])


def _guarded_main() -> int:
    try:
        status = main()
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has gone, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        console.refuse(
            BridgeError(
                f"mlagents_bridge failed with {type(error).__name__}: {error}. No file was left half written. Please "
                "report this, with the output of the same command run as `python -X dev -m mlagents_bridge ...`.",
                "internal-error",
            ),
            "--json" in sys.argv,
        )
    return 1


def _leave(status: list[int]) -> None:
    """End the process without taking every module apart."""
    if status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])


if __name__ == "__main__":
    run()
