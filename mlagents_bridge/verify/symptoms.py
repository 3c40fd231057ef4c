"""Signs that the policy itself is broken, however faithfully it was compiled: NaN actions, or constant ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import onnx

from ..errors import ProofError
from ..graph.nodes import node_place
from ..graph.pruning import needed_nodes, reads
from ..graph.runtime import RunError
from ..report import Finding, Progress, note, warning
from .decisions import make_decisions
from .reference import Expectation, ReferencePolicy, SourceRun

_REAL_SHARE = 0.1  # of the test agents; one wild observation may overflow in a sound policy
_LAYERS = ("Gemm", "MatMul", "Conv", "Einsum", "LSTM", "GRU", "RNN")
_PARTIAL = ("Sqrt", "Log", "Pow", "Asin", "Acos", "Acosh", "Atanh")  # these have no value for some numbers
_MAKES_A_MASK = ("Where", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_UNDEFINED = "the policy's actions are NaN or infinite there"
_TRAINING_MODE = "A normaliser that was exported in training mode does this: call model.eval() and export again."


def defined_run(
    reference: ReferencePolicy, recorded: Sequence[np.ndarray], progress: Progress | None
) -> tuple[SourceRun, list[tuple[int, str]], list[Finding]]:
    """The decisions to compare, those that were left out, and what that says about the policy.

    If the policy has no answer for many ordinary observations, it also gets observations in 0..1.
    """
    runs, reason = [], ""
    for positive in (False, True):
        try:
            runs.append(reference.run(make_decisions(reference.plan, reference.hints, recorded, positive), progress))
        except RunError as error:
            reason = f"it does not run: {str(error).rstrip('.')}"
        if runs and len(runs[0].undefined) < _REAL_SHARE * runs[0].decisions.agents:
            break
    findings = []
    if runs and len(runs[0].undefined) >= _REAL_SHARE * runs[0].decisions.agents:
        node = _origin(reference, runs[0].undefined[0])
        reason = f"its actions are NaN or infinite. {_starts_at(node)}"
        findings.append(_nan_finding(reference, runs, node))
    usable = [run for run in runs if len(run.series) >= max(run.decisions.agents // 4, 1)]
    if not usable:
        raise ProofError(
            f"The result could not be compared with the source, because {reason}. Nothing was written.",
            "proof-impossible",
            fix=f"Check the sensors and the steps in the spec. {_TRAINING_MODE}"
            if runs
            else "Check the sensors and the steps in the spec. If the file is too new for this version of onnxruntime, "
            "install mlagents_bridge in a fresh virtual environment and adapt the file there.",
        )
    run = max(usable, key=lambda each: len(each.expected))
    missing = run.decisions.agents * run.decisions.steps - len(run.expected)
    left_out = [(missing, _UNDEFINED)] if missing else []
    if run.decisions.positive:
        outside = "the policy has no answer for some of those observations, so values in 0..1 took their place"
        left_out.append((run.decisions.agents * run.decisions.steps, outside))
    return run, left_out, findings


def _nan_finding(reference: ReferencePolicy, runs: list[SourceRun], node: onnx.NodeProto | None) -> Finding:
    """A policy may be right and yet give NaN, for observations that its environment never makes."""
    before = {each.op_type for each in needed_nodes(reference.model.proto.graph, node.output)} if node else set()
    has_mask = not before.isdisjoint(_MAKES_A_MASK) or any(len(shape) == 2 for shape in reference.plan.sensors)
    if node and node.op_type not in _PARTIAL and has_mask:
        values = "such as an empty buffer or a mask that rules out everything"
    elif before.isdisjoint(_LAYERS) and runs[-1].decisions.positive and not runs[-1].undefined:
        values = "which lie outside 0..1"
    else:
        share = len(runs[0].undefined) / runs[0].decisions.agents
        problem = f"The policy's actions are NaN or infinite for {share:.0%} of the test agents. {_starts_at(node)}."
        fix = f"{_TRAINING_MODE} Otherwise, keep that node's input in range, for example by a clip."
        return warning("actions-nan", problem, fix=fix)
    problem = f"The policy gives NaN for some observations, {values}. {_starts_at(node)}."
    return note("observations-in-range", f"{problem} It is assumed that the agent never observes such values.")


def _starts_at(node: onnx.NodeProto | None) -> str:
    if node is None:
        return "This starts in the spec's steps or in the policy's noise"
    return f"This starts at {node_place(node)}"


def _origin(reference: ReferencePolicy, want: Expectation) -> onnx.NodeProto | None:
    """The node at which the NaN or infinity of this decision starts."""
    graph = reference.graph
    makers = {name: node for node in graph.makers.values() for name in node.output if name}
    found = graph.showing(list(makers)).run([want.inputs], None)[0]
    bad = {name for name, x in found.items() if x.dtype.kind == "f" and not np.isfinite(x).all()}
    nan = {name for name in bad if np.isnan(found[name]).any()}
    names, node = graph.wanted, None
    while earlier := sorted((name for name in names if name in bad and name in makers), key=lambda x: x not in nan):
        node = makers[earlier[0]]
        names = [name for name in reads(node) if name in nan or earlier[0] not in nan]
    return node


def constant_actions(reference: ReferencePolicy, run: SourceRun) -> Iterator[Finding]:
    """A policy that only saturates on the test observations is told apart by much wider ones."""
    frozen = f"{_TRAINING_MODE} Also check that these are the trained weights, and the spec's steps on the inputs."
    if _is_constant(reference, run, lambda want: want.greedy.raw, 1e-4):
        yield _constant("The policy's continuous actions are constant", frozen)
    elif _is_constant(reference, run, lambda want: want.greedy.continuous, 0):
        fix = "Check the steps under actions.continuous, above all a clip."
        yield _constant("The spec's steps make the continuous actions constant", fix)
    if _is_constant(reference, run, _score_gaps, 1e-4):
        yield _constant("The policy's scores for its discrete actions are constant", frozen)


def _constant(what: str, fix: str) -> Finding:
    return warning("actions-constant", f"{what}: they were the same for every test observation.", fix=fix)


def _score_gaps(want: Expectation) -> np.ndarray:
    """How far each score is behind its branch's best. An action that the policy rules out counts as 100 behind."""
    rows = [scores.values for scores in want.greedy.scores if scores.values is not None and len(scores.values) > 1]
    return np.concatenate([np.zeros(0), *(np.where(row > -1e7, row.max() - row, 100) for row in rows)])


def _is_constant(
    reference: ReferencePolicy, run: SourceRun, values: Callable[[Expectation], np.ndarray], noise: float
) -> bool:
    """`noise` is the share of their size by which the values may differ through rounding."""

    def are_alike(expected: Sequence[Expectation], share: float) -> bool:
        table = np.array([values(want) for want in expected])
        return table.size > 0 and bool(np.ptp(table, axis=0).max() <= share * np.abs(table).max())

    if not are_alike(run.expected, noise):
        return False
    with suppress(RunError):
        wide = reference.run(run.decisions.widened(reference.hints.ranges, 100))
        return are_alike([*run.expected, *wide.expected], 100 * noise)
    return True
