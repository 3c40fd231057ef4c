"""The proof: the result and the source play the same seeded decisions. Their actions, scores and memory must agree."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from ..errors import ProofError
from ..graph.model import Model, all_nodes
from ..graph.runtime import RunError
from ..report import Finding, Progress
from ..spec.plan import Plan, ProofHints
from ..unity.targets import Target
from .judging import TOLERANCE, Judge, Mismatch
from .reference import ReferencePolicy, SourceRun
from .result_player import ResultDecision, ResultPlayer
from .source import attribute
from .symptoms import constant_actions, defined_run
from .whole_numbers import large_whole_numbers

Predict = Callable[[Mapping[str, np.ndarray]], np.ndarray]
LOOSEST_TOLERANCE = 1e-2  # a source that computes in float16 is itself only this exact
_MARGIN = 8  # the largest rounding error of all decisions, as a multiple of a usual one
_GROUP = 4  # the fewest agents that are played together
_GROUP_VALUES = 2**26  # the most that a larger group may compute
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
_REPORT = "Please send the policy, the spec and this message to the project's issue tracker."
_SENSITIVE = "a rounding error changes even the policy's own action there"

Plays = list[tuple[int, list[ResultDecision]]]  # an agent, and its decisions in the result


class Proof(NamedTuple):
    decisions: int
    largest_error: float  # of a continuous action, relative to its size as `judging.allowed_errors` measures that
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
    reference = ReferencePolicy(comparison.source, comparison.plan, comparison.hints)
    with np.errstate(all="ignore"):
        run, left_out, findings = defined_run(reference, comparison.recorded, progress)
        findings += [*constant_actions(reference, run), *large_whole_numbers(reference, run)]
        try:
            proof = _compare(comparison, reference, run)
        except ProofError as error:
            cause = next((finding for finding in findings if finding.level == "warning"), None)
            if cause is None:
                raise
            raise ProofError(f"{error.problem} The likely cause:\n{cause.message}", place=error.place) from None
    return proof._replace(left_out=(*left_out, *proof.left_out), findings=tuple(findings))


def _compare(comparison: Comparison, reference: ReferencePolicy, run: SourceRun) -> Proof:
    tolerance = LOOSEST_TOLERANCE if _computes_in_half(comparison.source) else TOLERANCE
    judge, plays = Judge(comparison.plan, run.expected, tolerance), _play(comparison, reference, run)
    errors, faults = _judge_agents(judge, run, plays)
    mismatch = _unexcused(reference, judge, run, faults)
    if mismatch and (noise := _rounding_noise(reference, judge, run)) > tolerance / _MARGIN:
        judge.tolerance = min(float(f"{_MARGIN * noise:.0e}"), LOOSEST_TOLERANCE)
        errors, faults = _judge_agents(judge, run, plays)
        mismatch = _unexcused(reference, judge, run, faults)
    if mismatch:
        raise _failure(mismatch, len(faults), len(run.series))
    kept = [want for i, steps in run.series.items() if i not in faults for want in steps]
    if comparison.predict:
        try:
            judge.framework(kept, [np.ravel(comparison.predict(want.inputs)) for want in kept], comparison.own_steps)
        except Mismatch as mismatch:
            raise ProofError(
                f"The traced policy does not act like the model's own predict: {mismatch}. Nothing was written.",
                fix="Tracing cannot follow Python code that branches on the observations or keeps a state. Write a "
                "branch with torch.where, and pass a state in and out as tensors.",
            ) from None
    largest = max(error for i, error in errors.items() if i not in faults)
    against = reference.graph.runtime + (" and the framework's own predict" if comparison.predict else "")
    left_out = ((len(run.expected) - len(kept), _SENSITIVE),) if faults else ()
    return Proof(len(kept), largest, judge.tolerance, against, np.array([want.greedy.raw for want in kept]), left_out)


def _play(comparison: Comparison, reference: ReferencePolicy, run: SourceRun) -> Plays:
    """The agents are played together, and then one alone. A large policy takes them in groups, to save memory."""
    first, agents = min(run.series), range(run.decisions.agents)
    size = _GROUP * max(_GROUP_VALUES // max(_GROUP * comparison.hints.values, 1), 1)
    groups = map(run.decisions.of, [*(agents[start : start + size] for start in agents[::size]), [first]])
    try:
        player = ResultPlayer(comparison.result, comparison.plan, comparison.target)
        plays = (player.play(group, reference.first_memory(group)) for group in groups)
        *together, alone = (list(agent) for steps in plays for agent in zip(*steps, strict=True))
    except RunError as error:
        problem = f"The result does not run in onnxruntime: {error}. Nothing was written."
        raise ProofError(problem, fix=f"This is a fault in mlagents_bridge. {_REPORT}") from None
    return [*((i, together[i]) for i in run.series), (first, alone)]


def _judge_agents(judge: Judge, run: SourceRun, plays: Plays) -> tuple[dict[int, float], dict[int, Mismatch]]:
    """Each agent's largest error and first mismatch."""
    errors = dict.fromkeys(run.series, 0.0)
    faults: dict[int, Mismatch] = {}
    for i, played in plays:
        for step, (want, got) in enumerate(zip(run.series[i], played, strict=False)):
            try:
                errors[i] = max(errors[i], judge.result(want, got, run.decisions.masks[step, i]))
            except Mismatch as mismatch:
                mismatch.step = step
                faults.setdefault(i, mismatch)
                break
    return errors, faults


def _rounding_noise(reference: ReferencePolicy, judge: Judge, run: SourceRun) -> float:
    """How much rounding usually changes the source's own values, on the scale of the tolerance.

    A smooth policy's value lies midway between its values a small step to either side, so what is left is rounding.
    """
    try:
        sides = [reference.run(side).series for side in run.decisions.either_side(reference.hints.ranges)]
    except RunError:
        return 0.0
    distances = sorted(
        judge.distance(*each)
        for i, steps in run.series.items()
        for each in zip(steps, *(side.get(i, []) for side in sides), strict=False)
    )
    return distances[len(distances) // 2] if distances else 0.0


def _unexcused(
    reference: ReferencePolicy, judge: Judge, run: SourceRun, faults: dict[int, Mismatch]
) -> Mismatch | None:
    """The first fault that is no near tie. Near ties excuse at most a quarter of the agents."""
    too_many = len(faults) > len(run.series) // 4
    return next((m for i, m in faults.items() if too_many or not _is_near_tie(reference, judge, run, i, m)), None)


def _is_near_tie(reference: ReferencePolicy, judge: Judge, run: SourceRun, agent: int, mismatch: Mismatch) -> bool:
    """Whether rounding the observations changes the source's own action about as much, as it does at a threshold."""
    for seed in range(8):
        try:
            nudged = list(reference.play(run.decisions.of([agent]).nudged(seed, judge.tolerance / 25)))
        except RunError:
            continue
        if judge.distance(run.series[agent][mismatch.step], nudged[mismatch.step][0]) >= mismatch.size / 2:
            return True
    return False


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
