"""The proof: the result and the source play the same seeded decisions, and every action must agree."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from ..errors import ProofError
from ..graph.model import Model, all_nodes
from ..graph.runtime import RunError, Session
from ..report import Finding, Progress
from ..spec.plan import Plan, ProofHints
from ..unity import contract
from ..unity.targets import Target
from .decisions import Decisions, make_decisions
from .judging import Judge, Mismatch
from .reference import Expectation, ReferencePolicy
from .source import Tensors, attribute
from .steps import as_barracuda_delivers

Predict = Callable[[Mapping[str, np.ndarray]], np.ndarray]
TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2  # a source that computes in float16 is itself only this exact
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
_REPORT = "Please send the policy, the spec and this message to the project's issue tracker."


class Proof(NamedTuple):
    decisions: int
    largest_error: float  # of a continuous action, relative to its size where that is above 1
    tolerance: float
    against: str
    raw_actions: np.ndarray  # the greedy continuous actions before the spec's steps, a row for each decision
    left_out: tuple[tuple[int, str], ...] = ()  # a number of decisions, and the reason as a clause after "because"
    findings: tuple[Finding, ...] = ()


class Comparison(NamedTuple):
    """What to compare. `predict` is the training framework's function, which applies the first `own_steps` steps."""

    source: Model
    result: Model
    plan: Plan
    hints: ProofHints
    target: Target
    recorded: Sequence[np.ndarray] = ()
    predict: Predict | None = None
    own_steps: int = 0


def prove(comparison: Comparison, progress: Progress | None = None) -> Proof:
    """Raises ProofError unless the result acts like the source."""
    has_memory = any(port.name == contract.RECURRENT_IN for port in comparison.result.inputs)
    reference = ReferencePolicy(comparison.source, comparison.plan, comparison.hints)
    reason = "its actions are NaN or infinite"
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
        "written.",
        "proof-impossible",
        fix="Check the sensors and the steps in the spec. If the file is too new for this version of onnxruntime, "
        "install mlagents_bridge in a fresh virtual environment and adapt the file there.",
    )


def _compare(
    comparison: Comparison, reference: ReferencePolicy, decisions: Decisions, progress: Progress | None
) -> Proof | None:
    """Return None if the source's actions are NaN or infinite for too many of the agents."""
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
        _compare_with_framework(comparison.predict, comparison.own_steps, judge, kept)
    largest = max(error for i, error in errors.items() if i not in faults)
    against = reference.graph.runtime + (" and the framework's own predict" if comparison.predict else "")
    return Proof(len(kept), largest, tolerance, against, np.array([want.greedy.raw for want in kept]))


def _judge_agents(
    comparison: Comparison, judge: Judge, decisions: Decisions, series: Mapping[int, list[Expectation]]
) -> tuple[dict[int, float], dict[int, Mismatch]]:
    """Each agent's largest error and first mismatch. The agents are played all together, and then one alone."""
    errors = dict.fromkeys(series, 0.0)
    faults: dict[int, Mismatch] = {}
    groups = (list(range(decisions.agents)), [min(series)])
    try:
        session = Session(comparison.result)
        plays = [list(_play(session, comparison, decisions.of(group))) for group in groups]
    except RunError as error:
        problem = f"The result does not run in onnxruntime: {error}. Nothing was written."
        raise ProofError(problem, fix=f"This is a fault in mlagents_bridge. {_REPORT}") from None
    for group, played in zip(groups, plays, strict=True):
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


def _play(session: Session, comparison: Comparison, decisions: Decisions) -> Iterator[Tensors]:
    shapes = {port.name: port.shape or () for port in comparison.result.inputs}
    memory = np.zeros((decisions.agents, *(size or 0 for size in shapes.get(contract.RECURRENT_IN, ())[1:])))
    for step in range(decisions.steps):
        feeds = {contract.ACTION_MASKS: decisions.masks[step], contract.EPSILON: decisions.epsilon[step]}
        for i, sensor in enumerate(decisions.sensors):
            scrambled = comparison.target == "barracuda" and sensor.ndim == 4
            feeds[contract.sensor_name(i)] = as_barracuda_delivers(sensor[step]) if scrambled else sensor[step]
        feeds[contract.RECURRENT_IN] = memory
        outputs = session.run({name: np.ascontiguousarray(feeds[name], np.float32) for name in shapes})
        memory = outputs.get(contract.RECURRENT_OUT, memory)
        yield {name: array for name, array in outputs.items() if name.endswith("_actions")}


def _is_near_tie(
    reference: ReferencePolicy, judge: Judge, alone: Decisions, steps: list[Expectation], mismatch: Mismatch
) -> bool:
    """Whether rounding the observations changes the source's own action about as much, as it does at a threshold."""
    for seed in range(8):
        try:
            nudged = [agents[0] for agents in reference.play(alone.nudged(seed, judge.tolerance / 25))]
        except RunError:
            continue
        if judge.distance(steps[mismatch.step], nudged[mismatch.step]) >= mismatch.size / 2:
            return True
    return False


def _compare_with_framework(predict: Predict, own_steps: int, judge: Judge, expected: list[Expectation]) -> None:
    for want in expected:
        try:
            judge.framework(want, np.ravel(predict(want.inputs)), own_steps)
        except Mismatch as mismatch:
            raise ProofError(
                f"The traced policy does not act like the model's own predict: {mismatch}. Nothing was written.",
                fix="Tracing cannot follow Python code that branches on the observations or keeps a state. Write a "
                "branch with torch.where, and pass a state in and out as tensors.",
            ) from None


def _failure(mismatch: Mismatch, agents: int, of: int) -> ProofError:
    return ProofError(
        f"{mismatch}, so the result does not act like the source. This happened for {agents} of {of} test agents. "
        "Nothing was written.",
        place=mismatch.place,
        fix="If the actions are discrete, check `kind` in the spec. Also check that the policy works in float32, which "
        "Unity uses, and that one agent's action does not depend on the other agents in the batch. If all that holds, "
        f"this is a fault in mlagents_bridge. {_REPORT}",
    )


def _computes_in_half(model: Model) -> bool:
    casts = (node for node in all_nodes(model.proto.graph) if node.op_type == "Cast")
    inputs = (port.dtype.name for port in model.inputs if port.dtype)
    return any("float16" in name for name in inputs) or any(attribute(node, "to", 0) in _HALVES for node in casts)
