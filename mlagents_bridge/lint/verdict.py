"""Unity's verdict on any ONNX file, without Unity."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from ..errors import LimitError, ModelError
from ..graph.loading import read_proto
from ..report import Report
from ..spec.model import Agent
from ..unity import contract
from ..unity.engines import Engine, engines_of, engines_of_release
from ..unity.targets import RELEASES, Target, parse_target
from .findings import Commands, to_findings
from .model_view.graph import Graph
from .model_view.ports import Ports
from .rules import engine_faults, interface_faults
from .traps.storage import side_files

Given = onnx.ModelProto | str | os.PathLike[str]


@dataclass(frozen=True)
class Verdict(Report):
    """The findings, with the target and the names of the engines that they are for."""

    target: Target = "any"
    engines: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "target": self.target, "engines": list(self.engines)}


class _File(NamedTuple):
    name: str
    saved: onnx.ModelProto
    whole: onnx.ModelProto  # with the weights of its side files, if they could be read
    unreadable: str = ""  # why they could not


class Examination:
    """Every fault of a model on every engine. Make it once, and ask for as many verdicts as are wanted."""

    def __init__(self, model: Given, agent: Agent | None = None) -> None:
        file = _read(model)
        self._name = file.name
        self._ports = Ports(Graph(file.whole), agent or Agent())
        self.interface = interface_faults(self._ports)
        strangers = [fault for fault in self.interface if fault.code == "input-unknown" and fault.fix == "{inspect}"]
        self._near_form = self._ports.wrapped and not strangers
        self.engine = [*side_files(file.saved, file.unreadable), *engine_faults(self._ports)]

    @property
    def recorded_target(self) -> Target | None:
        return next((target for target in RELEASES if target == self._ports.metadata.get(contract.TARGET_KEY)), None)

    def verdict(self, target: Target, engines: Iterable[Engine], promised: bool = True) -> Verdict:
        """`promised` is false when the user's engine is not known: then only what fails everywhere is an error."""
        chosen = tuple(engines)
        commands = Commands.on(self._name, target, self._near_form, bool(self._ports.buffers))
        findings = to_findings([*self.interface, *self.engine], frozenset(chosen), promised, commands)
        return Verdict(findings, target, tuple(engine.name for engine in chosen))


def check_model(model: Given, agent: Agent | None = None, target: str | None = None) -> Verdict:
    """`target` is a target's name or, for a verdict on that release alone, a version of com.unity.ml-agents.

    Without it, an adapted model is held to the target that it records, and any other to whichever engine can play it.
    A file that is not ONNX at all raises ModelError.
    """
    engines = None if target is None else engines_of_release(target)  # refuse a bad target before any work
    examination = Examination(model, agent)
    if target is not None and engines is not None:
        return examination.verdict(parse_target(target), engines)
    recorded = examination.recorded_target
    return examination.verdict(recorded or "any", engines_of(recorded or "any"), promised=recorded is not None)


def _read(model: Given) -> _File:
    if isinstance(model, onnx.ModelProto):
        return _File("MODEL", model, model)
    path = Path(model)
    saved = read_proto(path, side_files=False)
    if not any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in saved.graph.initializer):
        return _File(str(path), saved, saved)
    try:
        return _File(str(path), saved, read_proto(path))
    except (ModelError, LimitError) as error:
        return _File(str(path), saved, saved, " ".join(str(error).split()))
