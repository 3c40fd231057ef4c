"""The `mla-adapt` process, which is also `python -m mlagents_bridge`."""

import gc
import os
import sys

from .cli import main


def run() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting numpy's threads costs more than they would save
    # Imports and graphs make many objects and almost no cycles, so frequent collections only cost time.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()  # spares the last collection; everything that was written is closed by now
    sys.exit(status)


if __name__ == "__main__":
    run()
