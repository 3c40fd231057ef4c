"""The proof must catch a compiler that is broken on purpose, and must not object to a near tie."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from mlagents_bridge.cli import main
from mlagents_bridge.compiler import actions, observations, passes, steps
from mlagents_bridge.compiler.core import CoreBuilder
from mlagents_bridge.compiler.trace import noise
from mlagents_bridge.graph.runtime import RunError
from mlagents_bridge.verify.decisions import make_decisions
from tests.compiler.test_memory import COUNTER
from tests.models import mlp, parse

CONTINUOUS = {"actions": {"continuous": {"from": "action", "then": [{"scale": 2}]}}}
SAMPLED = {"actions": {"sample": True, "continuous": {"from": "action", "std": 0.5}}}
DISCRETE = {"actions": {"sample": True, "discrete": {"from": "action", "kind": "logits"}}}
RECURRENT = {
    "agent": {"sensors": [[2]]},
    "inputs": {"obs": "obs_0[0:1]"},
    "memory": {"before": "after"},
    "episode_start": "obs_0[1:2]",
    **CONTINUOUS,
}
HISTORY = {"agent": {"sensors": [[1]]}, "inputs": {"obs": {"from": "obs_0", "then": [{"history": 4}]}}, **CONTINUOUS}
LONG_HISTORY = HISTORY | {"inputs": {"obs": {"from": "obs_0", "then": [{"history": 100}]}}}

# The policy and spec, then the function to break, and what stands in for it. `real` is the function itself.
FAULTS = {
    "weights off by 0.1%": (
        mlp(),
        CONTINUOUS,
        CoreBuilder,
        "gemm",
        lambda real, core, x, w, b: real(core, x, w * 1.001, b),
    ),
    "a lost bias": (mlp(), CONTINUOUS, CoreBuilder, "gemm", lambda real, core, x, w, b: real(core, x, w, b * 0)),
    "a skipped step": (mlp(), CONTINUOUS, steps, "_apply", lambda real, x, *_: x),
    "a wrong spread": (mlp(), SAMPLED, actions, "_spread", lambda real, *given: real(*given) * 1.1),
    "ignored masks": (mlp(4, 5), DISCRETE, actions, "_gate", lambda real, masks: np.full(masks.size, 1e37)),
    "misplaced masks": (mlp(4, 5), DISCRETE, actions, "_gate", lambda real, masks: real(masks[::-1])),
    "misplaced noise": (mlp(4, 5), DISCRETE, noise, "negative_gumbel", lambda real, *given: real(*given)[::-1]),
    "memory never cleared": (
        parse(COUNTER),
        RECURRENT,
        observations.MemorySlots,
        "pack",
        lambda real, m, a, _: real(m, a, None),
    ),
    "history newest first": (
        mlp(),
        HISTORY,
        observations.MemorySlots,
        "history",
        lambda real, *given: real(*given)[::-1],
    ),
    "the two oldest frames of a long history swapped": (
        mlp(100),
        LONG_HISTORY,
        observations.MemorySlots,
        "history",
        lambda real, *given: real(*given)[np.r_[1, 0, 2:100]],
    ),
}


@pytest.mark.parametrize(("policy", "spec", "owner", "name", "broken"), FAULTS.values(), ids=FAULTS)
def test_a_broken_compiler_is_caught(tmp_path, monkeypatch, policy, spec, owner, name, broken):
    assert adapt(policy, tmp_path / "sound.onnx", spec).ok
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: broken(real, *given))
    with pytest.raises(BridgeError, match="does not act like the source") as refusal:
        adapt(policy, tmp_path / "out.onnx", spec)
    assert refusal.value.code == "proof-failed"
    assert "_actions[" in refusal.value.place and "issue tracker" in refusal.value.fix
    assert [path.name for path in tmp_path.iterdir()] == ["sound.onnx"]


def test_a_long_history_needs_no_more_decisions_than_a_short_one(tmp_path):
    short, long = adapt(mlp(), tmp_path / "a.onnx", HISTORY), adapt(mlp(100), tmp_path / "b.onnx", LONG_HISTORY)
    assert long.decisions_compared == short.decisions_compared == 48


@pytest.mark.parametrize("start", ["zeros", "first"])
@pytest.mark.parametrize("frames", [5, 300])
def test_agents_start_with_a_long_history_beside_every_other_kind_of_memory(tmp_path, frames, start):
    policy = parse(
        f"""(float[N,{3 * frames}] obs, float[N,2] before) => (float[N,2] action, float[N,2] after) {{
            seen = MatMul(obs, w)  sum = Add(seen, before)  after = Tanh(sum)  action = Sin(sum) }}""",
        w=(3 * frames, 2),
    )
    feed = {"from": ["obs_0[0:1]", "previous_action"], "then": [{"history": {"frames": frames, "start": start}}]}
    report = adapt(policy, tmp_path / "out.onnx", RECURRENT | {"inputs": {"obs": feed}})
    assert (report.decisions_compared, report.tolerance) == (48, 1e-4)


def test_a_form_that_unity_gets_wrong_is_caught_though_onnxruntime_agrees(tmp_path, monkeypatch):
    policy = parse("(float[N,2] obs) => (float[N,2] action) { s = Sigmoid(obs)  t = Tanh(obs)  action = Mul(s, t) }")
    monkeypatch.setattr(passes, "_would_merge", lambda *_: False)
    with pytest.raises(BridgeError, match="breaks a rule of Unity's engines"):
        adapt(policy, tmp_path / "out.onnx", CONTINUOUS)


def test_a_mismatch_is_exit_1_and_leaves_the_old_file(tmp_path, monkeypatch, capsys):
    (tmp_path / "in.onnx").write_bytes(mlp().SerializeToString())
    (tmp_path / "out.onnx").write_bytes(b"old")
    real = CoreBuilder.gemm
    monkeypatch.setattr(CoreBuilder, "gemm", lambda core, x, w, b: real(core, x, -w, b))
    assert main([str(tmp_path / "in.onnx"), str(tmp_path / "out.onnx"), "--spec", "continuous"]) == 1
    assert "[proof-failed]" in capsys.readouterr().err
    assert (tmp_path / "out.onnx").read_bytes() == b"old"


def test_a_result_that_does_not_load_says_what_to_report(tmp_path, monkeypatch):
    def refusing(_):
        raise RunError("no such kernel")

    monkeypatch.setattr("mlagents_bridge.verify.result_player.Session", refusing)
    with pytest.raises(BridgeError, match=r"does not run in onnxruntime: no such kernel.*send the policy") as refusal:
        adapt(mlp(), tmp_path / "out.onnx", CONTINUOUS)
    assert refusal.value.code == "proof-failed"


def test_a_near_tie_is_no_mismatch(tmp_path):
    """Both scores are the same sum, rounded differently, so the source and the result often choose differently."""
    policy = parse(
        """(float[N,3] obs) => (float[N,2] action) {
            a = Mul(obs, k)  b = Div(a, k)  c = MatMul(b, w)  d = MatMul(obs, w)  action = Concat<axis=1>(c, d) }""",
        k=np.float32([3, 7, 11]), w=(3, 1),
    )  # fmt: skip
    assert adapt(policy, tmp_path / "out.onnx", {"actions": {"discrete": {"kind": "logits"}}}).decisions_compared > 16


@pytest.mark.parametrize(("kind", "tolerance"), [("float", 1e-4), ("double", 1e-4), ("float16", 1e-2)])
def test_the_tolerance_is_looser_only_for_half_precision(tmp_path, kind, tolerance):
    policy = parse(f"({kind}[N,2] obs) => ({kind}[N,2] action) {{ action = Tanh(obs) }}")
    report = adapt(policy, tmp_path / "out.onnx", CONTINUOUS)
    assert report.largest_error <= report.tolerance == tolerance


def test_a_policy_that_has_no_answer_is_not_written(tmp_path):
    policy = parse("(float[N,2] obs) => (float[N,2] action) { a = Exp(obs)  b = Neg(a)  action = Sqrt(b) }")
    with pytest.raises(BridgeError) as refusal:
        adapt(policy, tmp_path / "out.onnx", CONTINUOUS)
    assert refusal.value.code == "proof-impossible"
    assert not (tmp_path / "out.onnx").exists()


def test_observations_are_drawn_where_the_normaliser_expects_them(tmp_path, monkeypatch):
    drawn = []

    def recording(*given):
        drawn.append(make_decisions(*given))
        return drawn[-1]

    monkeypatch.setattr("mlagents_bridge.verify.symptoms.make_decisions", recording)
    feed = {"from": "obs_0", "then": [{"normalize": {"mean": [500, 0], "std": [0.01, 200], "clip": 5}}]}
    adapt(mlp(2), tmp_path / "out.onnx", {"inputs": {"obs": feed}, **CONTINUOUS})
    scaled = (drawn[0].sensors[0].reshape(-1, 2) - [500, 0]) / [0.01, 200]
    assert (np.abs(scaled.mean(0)) < 1).all()
    assert ((scaled.std(0) > 0.5) & (scaled.std(0) < 3)).all()
