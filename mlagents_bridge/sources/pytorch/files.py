"""TorchScript and .pt2 files. torch is imported only once the zip is known to be one of them."""

from __future__ import annotations

from dataclasses import replace

from ...errors import ModelError
from ...spec.model import Spec
from ...text import plain
from ..source import Notes, Opened, Source
from .extras import require


def read(given: Opened, spec: Spec) -> Source | None:
    archive, name = given.content, plain(given.path.name)
    folders = {inner: f"{folder}/" for folder, _, inner in (one.partition("/") for one in sorted(archive.names))}
    is_flat_pt2 = "serialized_exported_program.json" in archive.names  # as torch wrote it before 2.8
    if any(inner.startswith("data/aotinductor/") for inner in folders):
        problem = f"{name} holds machine code that AOTInductor compiled, which is never run."
        fix = "Save the exported program itself, with torch.export.save."
        raise ModelError(problem, "unsafe-file", place=name, fix=fix)
    if not (is_flat_pt2 or "archive_format" in folders or "constants.pkl" in folders):
        return None
    kind = "TorchScript" if "constants.pkl" in folders else ".pt2"
    require("torch", f"Reading a {kind} file", "torch")
    from .isolation import undisturbed
    from .program import Program
    from .pt2_file import load_pt2
    from .reader import convert
    from .script_file import load_script

    with undisturbed():
        if kind == "TorchScript":
            program: Program = load_script(archive, folders["constants.pkl"])
        else:
            program = load_pt2(archive, folders.get("archive_format", ""))
        source = convert(program, spec, name, Notes(files=[given.path]))
    return replace(source, description="TorchScript" if kind == "TorchScript" else "a program from torch.export")
