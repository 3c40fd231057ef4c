"""Decide whether the result may replace the file that is at OUT. That file may be the only copy of a policy."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from ..errors import LimitError
from ..files.writing import cannot_write, check_destination
from ..graph.parsing import outline
from ..text import quoted
from ..unity import contract
from ..unity.layout import Layout

_Contents = Literal["nothing", "our result", "ML-Agents model", "export", "other"]
_HEAD = 512  # bytes; a Git LFS pointer is shorter, and a model that was saved as text is longer


def check_out(typed: str | os.PathLike[str], given: object, inputs: Iterable[Path] = ()) -> None:
    """Refuse an OUT that cannot be written, or that holds something to keep. `given` is IN, in any of its forms.

    A model that ML-Agents trained may be replaced once Unity has imported it, since that is how a project keeps its
    references to the file. Anywhere else, it is the trainer's export.
    """
    out, source = Path(typed), Path(given) if isinstance(given, (str, os.PathLike)) else None
    check_destination(typed, [*inputs, *([source] if source else [])])
    held = _contents(out)
    if held in ("nothing", "our result"):
        return
    is_swapped = source is not None and _contents(source) == "our result"
    if held == "ML-Agents model" and os.path.isfile(f"{out}.meta") and not is_swapped:
        return
    unknown = "data that would be lost" if _is_onnx(out) else "something other than a model"
    cause = "it holds " + (unknown if held == "other" else "a policy that would be lost")
    if source is not None and not os.path.exists(source):
        fix = f"{quoted(source)} does not exist, so IN and OUT may be swapped: name the policy first."
        raise cannot_write(out, cause, fix)
    if is_swapped:
        fix = (
            f"{quoted(source)} is already adapted, so IN and OUT may be swapped: name the policy first. To replace "
            "this file on purpose, give the output a new name, and copy the result over it."
        )
        raise cannot_write(out, cause, fix)
    if _is_onnx(out):
        raise cannot_write(out, cause, "Give the output another name, or delete this file if you no longer need it.")
    raise cannot_write(out, cause, "Give the output a new name that ends in .onnx.")


def _contents(path: Path) -> _Contents:
    if not os.path.isfile(path):
        return "nothing"
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
        if not head.startswith(b"\x08"):  # every exporter begins with the IR version
            is_stub = len(head) < _HEAD and b"".join(head.split()).decode("latin-1").isprintable()
            return "nothing" if not head or (is_stub and _is_onnx(path)) else "other"
        found = outline(path)
    except IndexError:  # cut short, or with stray bytes at its end; only our own result can be made again
        return "nothing" if _is_onnx(path) and contract.PRODUCER.encode() in head else "other"
    except (OSError, ValueError, LimitError):
        return "other"
    layout = Layout((), found.values, lambda _: None)
    if not (layout.wrapped and layout.has_output(contract.VERSION_NUMBER)):
        return "export"
    return "our result" if contract.PRODUCER in found.producers else "ML-Agents model"


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"
