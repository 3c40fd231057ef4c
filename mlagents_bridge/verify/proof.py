"""Play the result as ML-Agents would, and compare every action with the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from ..errors import ProofError
from ..graph.model import Model, all_nodes
from ..graph.runtime import RunError, Session
from ..report import Progress
from ..spec.plan import Plan, ProofHints
from ..unity import contract
from ..unity.targets import Target
from .decisions import Decisions, make_decisions
from .judging import Judge, Mismatch
from .reference import Expectation, ReferencePolicy
from .source import Tensors, attribute
from .steps import as_barracuda_delivers

TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2  # a source that computes in float16 is itself only this exact
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


class Proof(NamedTuple):
    decisions: int
    largest_error: float  # of a continuous action, relative to its size where that is above 1
    tolerance: float
    against: str
    raw_actions: np.ndarray  # the greedy continuous actions before the spec's steps, a row for each decision


class Comparison(NamedTuple):
    """What is proved. `predict` is the training framework's own, and includes the first `own_steps` steps."""

    source: Model
    result: Model
    plan: Plan
    hints: ProofHints
    target: Target
    recorded: Sequence[np.ndarray] = ()
    predict: Callable[[Mapping[str, np.ndarray]], np.ndarray] | None = None
    own_steps: int = 0


def prove(comparison: Comparison, progress: Progress | None = None) -> Proof:
    """Raises ProofError unless the result acts like the source."""
    has_memory = any(port.name == contract.RECURRENT_IN for port in comparison.result.inputs)
    reference, reason = (
        ReferencePolicy(comparison.source, comparison.plan, comparison.hints),
        "its actions are NaN or infinite",
    )
    for positive in (False, True):
        decisions = make_decisions(comparison.plan, comparison.hints, has_memory, comparison.recorded, positive)
        try:
            with np.errstate(all="ignore"):
                proof = _compare(comparison, reference, decisions, progress)
        except RunError as error:
            proof, reason = None, str(error)
        if proof:
            return proof
    raise ProofError(
        f"The result could not be compared with the source, because the source does not run: {reason}. Nothing was "
        "written. Check the spec's sensors and steps. If the file is newer than this onnxruntime, adapt it in a "
        "fresh virtual environment.",
        "proof-impossible",
    )


def _compare(
    comparison: Comparison, reference: ReferencePolicy, decisions: Decisions, progress: Progress | None
) -> Proof | None:
    """None if the source has an answer for too few of the agents."""
    tolerance = HALF_TOLERANCE if _computes_in_half(comparison.source) else TOLERANCE
    judge, expected = Judge(comparison.plan, tolerance), []
    for step, agents in enumerate(reference.play(decisions), 1):
        expected.append(agents)
        if progress:
            progress("Proving", step, decisions.steps)
    series = {i: _while_defined([agents[i] for agents in expected]) for i in range(decisions.agents)}
    series = {i: steps for i, steps in series.items() if steps}
    if len(series) < max(decisions.agents // 4, 1):
        return None

    errors, faults = _judge_agents(comparison, judge, decisions, series)
    for i, mismatch in faults.items():
        if len(faults) > len(series) // 4 or not _is_near_tie(reference, judge, decisions.of([i]), series[i], mismatch):
            raise _failure(mismatch, len(faults), len(series))
    kept = [want for i, steps in series.items() if i not in faults for want in steps]
    if comparison.predict:
        _compare_with_framework(comparison, judge, kept)
    largest = max(error for i, error in errors.items() if i not in faults)
    against = reference.graph.runtime + (" and the framework's own predict" if comparison.predict else "")
    return Proof(len(kept), largest, tolerance, against, np.array([want.greedy.raw for want in kept]))


def _judge_agents(
    comparison: Comparison, judge: Judge, decisions: Decisions, series: Mapping[int, list[Expectation]]
) -> tuple[dict[int, float], dict[int, Mismatch]]:
    """Each agent's largest error and first mismatch. The agents are played all together, and then one alone."""
    errors = dict.fromkeys(series, 0.0)
    faults: dict[int, Mismatch] = {}
    session = _open(comparison.result)
    for group in (list(range(decisions.agents)), [min(series)]):
        played = list(_play(session, comparison, decisions.of(group)))
        for row, i in enumerate(group):
            try:
                for step, want in enumerate(series.get(i, [])):
                    got = {name: array[row] for name, array in played[step].items()}
                    errors[i] = max(errors[i], judge.result(want, got, decisions.masks[step, i], step))
            except Mismatch as mismatch:
                faults.setdefault(i, mismatch)
    return errors, faults


def _while_defined(steps: list[Expectation]) -> list[Expectation]:
    defined = [want.plain.is_defined and want.greedy.is_defined for want in steps]
    return steps[: [*defined, False].index(False)]


def _open(result: Model) -> Session:
    try:
        return Session(result)
    except RunError as error:
        raise _failure(Mismatch(f"onnxruntime cannot load it: {error}", 0, np.inf), 1, 1) from None


def _play(session: Session, comparison: Comparison, decisions: Decisions) -> Iterator[Tensors]:
    shapes = {port.name: port.shape or () for port in comparison.result.inputs}
    memory = np.zeros((decisions.agents, *(size or 0 for size in shapes.get(contract.RECURRENT_IN, ())[1:])))
    for step in range(decisions.steps):
        feeds = {contract.ACTION_MASKS: decisions.masks[step], contract.EPSILON: decisions.epsilon[step]}
        for i, sensor in enumerate(decisions.sensors):
            scrambled = comparison.target == "barracuda" and sensor.ndim == 4
            feeds[contract.sensor_name(i)] = as_barracuda_delivers(sensor[step]) if scrambled else sensor[step]
        feeds[contract.RECURRENT_IN] = memory
        try:
            outputs = session.run({name: np.ascontiguousarray(feeds[name], np.float32) for name in shapes})
        except RunError as error:
            raise _failure(Mismatch(f"it does not run: {error}", step, np.inf), 1, 1) from None
        memory = outputs.get(contract.RECURRENT_OUT, memory)
        yield {name: array for name, array in outputs.items() if name.endswith("_actions")}


def _is_near_tie(
    reference: ReferencePolicy, judge: Judge, alone: Decisions, steps: list[Expectation], mismatch: Mismatch
) -> bool:
    """Whether rounding alone moves the source's own actions as far: it stands at a threshold, or is ill-conditioned."""
    for seed in range(8):
        try:
            nudged = [agents[0] for agents in reference.play(alone.nudged(seed, judge.tolerance / 25))]
        except RunError:
            continue
        if judge.distance(steps[mismatch.step], nudged[mismatch.step]) >= mismatch.size / 2:
            return True
    return False


def _compare_with_framework(comparison: Comparison, judge: Judge, expected: list[Expectation]) -> None:
    assert comparison.predict is not None
    for want in expected:
        try:
            judge.framework(want, np.ravel(comparison.predict(want.inputs)), comparison.own_steps)
        except Mismatch as mismatch:
            raise ProofError(
                f"The policy as it was traced does not act like the model's own predict: {mismatch}. Nothing was "
                "written. Tracing cannot follow Python code that branches on observations or keeps state of its own."
            ) from None


def _failure(mismatch: Mismatch, agents: int, of: int) -> ProofError:
    return ProofError(
        f"The result does not act like the source, for {agents} of {of} test agents: {mismatch}. Nothing was written. "
        "Either the policy needs more precision than Unity's float32, or its rows affect each other, or the spec's "
        "`kind` is wrong. If none of these holds, this is a fault in mlagents_bridge: please report it."
    )


def _computes_in_half(model: Model) -> bool:
    casts = (node for node in all_nodes(model.proto.graph) if node.op_type == "Cast")
    inputs = (port.dtype.name for port in model.inputs if port.dtype)
    return any("float16" in name for name in inputs) or any(attribute(node, "to", 0) in _HALVES for node in casts)
