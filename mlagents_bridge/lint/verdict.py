"""Check a model, and turn the faults that the rules find into findings for the user's engines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from ..errors import LimitError, ModelError
from ..graph.loading import read_proto
from ..report import Finding, Level, Report
from ..spec.model import Agent
from ..text import as_argument, plain
from ..unity import contract
from ..unity.engines import Engine, describe, engines_of, engines_of_release
from ..unity.targets import RELEASES, Target, parse_target
from .faults import ALL, Effect, Engines, Fault
from .model_view.graph import Graph
from .model_view.ports import Ports
from .rules import engine_faults, interface_faults
from .traps.storage import side_files

Given = onnx.ModelProto | str | os.PathLike[str]

_NAMED = 3  # places that one finding names
_PER_CODE = 20  # findings with one code; more would only be noise
_ORDER: tuple[Level, ...] = ("error", "warning", "note")
_ONLY_THERE = (
    "This is an error only on those engines. Give your ML-Agents version as --target to see if it affects you."
)
_NOT_ADAPTED = Fault("not-adapted", ALL, Effect("error", ""), "it is not adapted yet, so ML-Agents cannot play it.")


@dataclass(frozen=True)
class Verdict(Report):
    """The findings, with the target and the names of the engines that they are for."""

    target: Target = "any"
    engines: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "target": self.target, "engines": list(self.engines)}


def worth_showing(verdict: Verdict) -> list[Finding]:
    """The findings, without those that only repeat that the model is not adapted yet."""
    once = next((finding for finding in verdict.findings if finding.code == _NOT_ADAPTED.code), None)
    return [finding for finding in verdict.findings if once is None or finding is once or finding.fix != once.fix]


class _ModelFile(NamedTuple):
    name: str
    saved: onnx.ModelProto
    whole: onnx.ModelProto  # with the weights of its side files, if they could be read
    unreadable: str = ""  # why they could not


class ModelFaults:
    """Every fault of a model on every engine. One instance can give verdicts for several targets.

    `flags` are the user's options and their values. The command that adapts a plain export repeats them.
    """

    def __init__(self, model: Given, agent: Agent | None = None, flags: Mapping[str, str] | None = None) -> None:
        file = _read(model)
        self._name, self._flags = file.name, flags or {}
        self._ports = Ports(Graph(file.whole), agent or Agent())
        self.interface = interface_faults(self._ports)
        needs_wiring = any(fault.code == "input-unknown" and fault.fix == "{inspect}" for fault in self.interface)
        self._needs_spec = needs_wiring or not self._ports.wrapped
        self._is_plain = not (self._ports.wrapped or self._ports.has_output(contract.VERSION_NUMBER))
        if self._is_plain:
            self.interface = [_NOT_ADAPTED, *(fault._replace(fix="{repair}") for fault in self.interface)]
        self.engine = [*side_files(file.saved, file.unreadable), *engine_faults(self._ports)]

    @property
    def recorded_target(self) -> Target | None:
        return next((target for target in RELEASES if target == self._ports.metadata.get(contract.TARGET_KEY)), None)

    def verdict(self, target: Target, engines: Iterable[Engine], promised: bool = True) -> Verdict:
        """`promised` is false when the user's engine is not known. Errors then need every engine to fail."""
        chosen = tuple(engines)
        commands = self._commands(target)
        folded = _fold([*self.interface, *self.engine], frozenset(chosen))
        failing = {engine for fault in folded if fault.effect.level == "error" for engine in fault.engines}
        is_certain = promised or failing == set(chosen)
        by_code: dict[str, list[Finding]] = {}
        for fault, places in folded.items():
            place = _named(list(places)) or plain(self._name)
            by_code.setdefault(fault.code, []).append(_finding(fault, place, commands, is_certain))
        kept = [finding for same in by_code.values() for finding in sorted(same, key=_rank)[:_PER_CODE]]
        return Verdict(tuple(sorted(kept, key=_rank)), target, tuple(engine.name for engine in chosen))

    def _commands(self, target: Target) -> dict[str, str]:
        """The sentences that {repair} and {inspect} stand for in a fault's fix."""
        file = as_argument(self._name)
        adapt = f"mla-adapt {file} {_free_name()}" + ("" if target == "any" else f" --target {target}")
        end = ""
        if target == "any" and self._ports.buffers:
            end = " Add --target barracuda for ML-Agents 2.x, or --target sentis for 3.0 and later."
        if self._is_plain:
            adapt += "".join(f" {flag} {as_argument(value)}" for flag, value in self._flags.items())
            run = f"Run `{adapt}`.{end} If the file does not show what the actions are, that command lists the choices."
            return {"inspect": run, "repair": run}
        inspect = f"Save the output of `mla-adapt inspect {file}` as a spec, and then run `{adapt} --spec SPEC`.{end}"
        return {"inspect": inspect, "repair": inspect if self._needs_spec else f"Run `{adapt}`.{end}"}


def _free_name() -> str:
    """An OUT for a printed command, which must neither replace a file nor be refused."""
    names = (f"fixed{number}.onnx" for number in chain([""], count(2)))
    return next(name for name in names if not os.path.lexists(name))


def check_model(
    model: Given, agent: Agent | None = None, target: str | None = None, flags: Mapping[str, str] | None = None
) -> Verdict:
    """`target` is a target's name, or a version of com.unity.ml-agents for a verdict on that release alone.

    Without a target, an adapted model is checked for the target that it records. Any other model passes if one
    engine can play it.
    A file that is not ONNX at all raises ModelError.
    """
    engines = None if target is None else engines_of_release(target)  # refuse a bad target before any work
    faults = ModelFaults(model, agent, flags)
    if target is not None and engines is not None:
        return faults.verdict(parse_target(target), engines)
    recorded = faults.recorded_target
    return faults.verdict(recorded or "any", engines_of(recorded or "any"), promised=recorded is not None)


def _read(model: Given) -> _ModelFile:
    if isinstance(model, onnx.ModelProto):
        return _ModelFile("MODEL", model, model)
    path = Path(model)
    saved = read_proto(path, side_files=False)
    if not any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in saved.graph.initializer):
        return _ModelFile(str(path), saved, saved)
    try:
        return _ModelFile(str(path), saved, read_proto(path))
    except (ModelError, LimitError) as error:
        return _ModelFile(str(path), saved, saved, " ".join(error.problem.split()))


def _fold(faults: Iterable[Fault], engines: Engines) -> dict[Fault, dict[str, None]]:
    """Each distinct fault of these engines, with the places where it occurs."""
    folded: dict[Fault, dict[str, None]] = {}
    for fault in faults:
        if fault.engines & engines:
            folded.setdefault(fault._replace(place="", engines=fault.engines & engines), {})[fault.place] = None
    return folded


def _named(places: list[str]) -> str:
    return ", ".join(places[:_NAMED]) + (f" and {len(places) - _NAMED} more" if len(places) > _NAMED else "")


def _finding(fault: Fault, place: str, commands: dict[str, str], is_certain: bool) -> Finding:
    level, lines = fault.effect.level, [f"{place}: {fault.problem}"]
    if fault.effect.text:
        lines += [f"Engines: {describe(fault.engines)}.", f"In Play mode: {fault.effect.text}"]
    if level == "error" and not is_certain:
        level = "warning"
        lines.append(_ONLY_THERE)
    if fix := re.sub(r"\{(repair|inspect)\}", lambda key: commands[key[1]], fault.fix):
        lines.append(f"Fix: {fix}")
    return Finding(level, fault.code, "\n".join(lines), place, fix)


def _rank(finding: Finding) -> int:
    return _ORDER.index(finding.level)
