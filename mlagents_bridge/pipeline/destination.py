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


def check_out(typed: str | os.PathLike[str], given: object, inputs: Iterable[Path] = ()) -> None:
    """Refuse an OUT that cannot be written, or that holds something to keep. `given` is IN, in any of its forms.

    A model for ML-Agents may be replaced, since that is how a Unity project keeps its references to it.
    """
    out, source = Path(typed), Path(given) if isinstance(given, (str, os.PathLike)) else None
    check_destination(typed, [*inputs, *([source] if source else [])])
    held = _contents(out)
    if held in ("nothing", "our result"):
        return
    is_swapped = source is not None and _contents(source) == "our result"
    if held == "ML-Agents model" and not is_swapped:
        return
    cause = "it holds " + ("something other than a model" if held == "other" else "a policy that would be lost")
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
            head = file.read(512)
        if not head.startswith(b"\x08"):  # every exporter begins with the IR version
            is_text = b"".join(head.split()).decode("latin-1").isprintable()  # such as a Git LFS pointer
            return "nothing" if not head or (is_text and _is_onnx(path)) else "other"
        found = outline(path)
    except IndexError:  # a model that was cut short is of no use
        return "nothing" if _is_onnx(path) else "other"
    except (OSError, ValueError, LimitError):
        return "other"
    layout = Layout((), found.values, lambda _: None)
    if not (layout.wrapped and layout.has_output(contract.VERSION_NUMBER)):
        return "export"
    return "our result" if contract.PRODUCER in found.producers else "ML-Agents model"


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"
