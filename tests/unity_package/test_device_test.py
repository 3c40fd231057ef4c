"""The device test's verdict in C#, on decisions from Python. onnxruntime stands in for Unity's engine."""

import base64
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from mlagents_bridge import adapt
from mlagents_bridge.cli import main
from mlagents_bridge.playing.unity_noise import _system_random, unity_noise
from tests.models import mlp, normal, parse, run
from tests.playing import models

RECURRENT = """(float[N,3] obs, float[N,4] h_in) => (float[N,2] action, float[N,4] h_out) {
    both = Concat<axis=1>(obs, h_in)  sum = MatMul(both, w)  h_out = Tanh(sum)  action = MatMul(h_out, v) }"""
CONTINUOUS = {"version": 1, "actions": {"continuous": {}}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def printed(path, capsys):
    def check():
        status = main(["check", str(path), "--json", "--decisions"])
        report = json.loads(capsys.readouterr().out)
        assert status == (not report["ok"])
        return report

    return check


@pytest.fixture
def verdict(ask):
    def judge(data, received, deterministic=False):
        passed, text = ask(decisions=data, received=received, deterministic=deterministic)
        assert (passed == "True") == text.startswith("Passed")
        return text

    return judge


def floats(text):
    return np.frombuffer(base64.b64decode(text), "<f4")


def played(path, data, memory=0, noise=0, prefix="", spoil=lambda feeds: None):
    """Each decision's actions, one agent at a time. `spoil` changes the inputs, as a faulty engine might."""
    memories, draws, rows = {}, unity_noise(data["seed"]), []
    for decision in itertools.chain(*data["steps"]):
        seen = zip(decision["observations"], data["sensors"], strict=True)
        feeds = {f"obs_{i}": floats(values).reshape(1, *shape) for i, (values, shape) in enumerate(seen)}
        feeds["action_masks"] = floats(decision["mask"])[None]
        feeds["recurrent_in"] = memories.get(decision["agent"], np.zeros((1, 1, memory)))
        feeds["epsilon"] = np.array([[*itertools.islice(draws, noise)]])
        found = run(path, **feeds | (spoil(feeds) or {}))
        memories[decision["agent"]] = found.get("recurrent_out")
        names = (f"{prefix}continuous_actions", f"{prefix}discrete_actions")
        rows.append([float(value) for name in names if name in found for value in found[name][0]])
    return rows


def test_the_noise_starts_from_the_numbers_of_system_random(ask):
    for seed in (0, 7):
        assert [*map(float, ask(seed=seed))] == pytest.approx([*itertools.islice(_system_random(seed), 200)], abs=1e-15)
    normal = np.array([*itertools.islice(unity_noise(0), 10_000)])
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03


def test_one_wrong_missing_or_nan_action_fails(path, printed, verdict):
    adapt(mlp(), path, CONTINUOUS)
    before, data = path.read_bytes(), printed()["decisions"]
    assert path.read_bytes() == before and {len(step) for step in data["steps"]} == {1, 8, 16}
    *rows, (x, y) = played(path, data)
    assert verdict(data, [*rows, [x, y + 2e-5]]) == "Passed: all 164 decisions are right (largest error 2.0e-05)."
    assert verdict(data, [*rows, [x, y + 1e-3]]).startswith(
        "Failed: 1 of 164 decisions are wrong (largest error 1.0e-03). In the first, continuous action 1 is "
    )
    assert "action 0 is NaN" in verdict(data, [*rows, [np.nan, y]])
    assert verdict(data, rows).startswith("Failed: 1 of 164 decisions gave no actions")


@pytest.mark.parametrize("start", [None, "obs_0[3:4]", {"time": "obs_0[3:4]"}])
def test_an_engine_that_forgets_fails(path, printed, verdict, start):
    spec = CONTINUOUS | {"agent": {"sensors": [[4]]}, "inputs": {"obs": "obs_0[0:3]"}, "memory": {"h_in": "h_out"}}
    adapt(parse(RECURRENT, w=(7, 4), v=(4, 2)), path, spec | ({"episode_start": start} if start else {}))
    data = printed()["decisions"]
    assert verdict(data, played(path, data, memory=4)).startswith("Passed: all 164")
    forgetful = played(path, data, memory=4, spoil=lambda _: {"recurrent_in": np.zeros((1, 1, 4))})
    assert int(verdict(data, forgetful).split()[1]) > 60


def test_an_engine_that_ignores_masks_fails(path, printed, verdict):
    adapt(mlp(outputs=5), path, {"version": 1, "agent": {"branches": [3, 2]}, "actions": {"discrete": {}}})
    data = printed()["decisions"]
    assert verdict(data, played(path, data)).startswith("Passed")
    assert "the choice in branch" in verdict(
        data, played(path, data, spoil=lambda _: {"action_masks": np.ones((1, 5))})
    )


def test_a_small_fault_shows_in_choices(path, printed, verdict):
    adapt(mlp(outputs=3), path, {"version": 1, "actions": {"discrete": {}}})
    data = printed()["decisions"]
    assert verdict(data, played(path, data, spoil=lambda feeds: {"obs_0": feeds["obs_0"] + 2e-3})).startswith("Failed")


def test_a_steep_policy_is_also_tested_between_its_bounds(path, printed):
    adapt(Path(__file__).parents[2] / "examples" / "ppo.onnx", path, "continuous.yaml")
    decisions = itertools.chain(*printed()["decisions"]["steps"])
    assert sum(abs(floats(each["plain"]["actions"])[0]) < 1 for each in decisions if "plain" in each) > 20


def test_a_sampling_model_is_compared_with_and_without_noise(path, printed, verdict):
    models.noisy(path)
    data = printed()["decisions"]
    sampled, greedy = (played(path, data, noise=1, prefix=prefix) for prefix in ("", "deterministic_"))
    assert verdict(data, sampled).startswith("Passed") and verdict(data, greedy, True).startswith("Passed")
    assert "This model samples" in verdict(data, greedy) and "samples" not in verdict(data, sampled, True)
    one_wrong = verdict(data, [[value + 1 for value in sampled[0]], *sampled[1:]])
    assert one_wrong.startswith("Failed: 1 of") and "samples" not in one_wrong


def test_a_mode_that_the_model_lacks_does_not_pass(path, printed, verdict):
    models.echo(path, [2, 3, 4], [5])
    data = printed()["decisions"]
    assert verdict(data, played(path, data)).startswith("Passed")
    assert verdict(data, played(path, data), True).startswith("Nothing was compared")


def test_either_side_of_a_near_tie_passes(path, printed, verdict):
    """Where both observations are below -1, their last digits decide the choice."""
    body = """low = Constant<value_float=-1.0>()  top = ReduceMax<axes=[1]>(obs_0)  tied = Less(top, low)
        big = Constant<value_float=1e9>()  fast = Mul(obs_0, big)  wild = Sin(fast)  scores = Where(tied, wild, obs_0)
        discrete_actions = ArgMax<axis=1>(scores)"""
    models.save(path, {"obs_0": [2]}, ["discrete_actions"], body, branches=[2])
    data = printed()["decisions"]
    decisions = [*itertools.chain(*data["steps"])]
    ties = ["plain" not in each for each in decisions]
    assert any(ties) and all(floats(x["observations"][0]).max() < -1 for x in itertools.compress(decisions, ties))
    rows = [[1 - choice if tie else choice] for (choice,), tie in zip(played(path, data), ties, strict=True)]
    assert f"right. {sum(ties)} more were not compared" in verdict(data, rows)


def test_large_scores_that_lie_close_together_give_no_false_alarm(path, printed, verdict):
    """As a DQN's do. Rounding the observations changes nothing here, but rounding the sum does."""
    weights, biases = normal(3, 4) / 30, np.full(3, 500.25, "f4")
    policy = parse("(float[N,4] obs) => (float[N,3] q) { q = Gemm<transB=1>(obs, w, b) }", w=weights, b=biases)
    adapt(policy, path, {"version": 1, "actions": {"discrete": {"kind": "q_values"}}})
    data = printed()["decisions"]
    decisions = [*itertools.chain(*data["steps"])]
    exact = [weights @ floats(each["observations"][0]) - 1e9 * (1 - floats(each["mask"])) for each in decisions]
    for error in (1e-4 * np.eye(3)).tolist():
        assert verdict(data, [[int((scores + error).argmax())] for scores in exact]).startswith("Passed")


def test_a_buffer_is_given_in_rows_whatever_the_target(path, printed):
    policy = parse("(float[N,2,3] obs) => (float[N,6] action) { action = Flatten(obs) }")
    for target in ("barracuda", "sentis"):
        adapt(policy, path, CONTINUOUS, target=target)
        decision = printed()["decisions"]["steps"][0][0]
        assert floats(decision["plain"]["actions"]).tolist() == floats(decision["observations"][0]).tolist()


@pytest.mark.parametrize(
    ("shape", "body", "code"),
    [
        ([2], "continuous_actions = RandomNormalLike(obs_0)", "cannot-play"),
        ([2], "zero = Sub(obs_0, obs_0)  continuous_actions = Div(zero, zero)", "cannot-play"),
        ([1, 2], "continuous_actions = Flatten(obs_0)", "not-adapted"),
    ],
)
def test_a_model_without_known_actions_gets_no_decisions(path, printed, shape, body, code):
    models.save(path, {"obs_0": shape}, ["continuous_actions"], body, continuous=2)
    report = printed()
    assert "decisions" not in report and [finding["code"] for finding in report["findings"]] == [code]


@pytest.mark.parametrize(("body", "warned"), [("Sub(obs_0, obs_0)", True), ("Log(obs_0)", False)])
def test_constant_actions_get_a_warning(path, printed, body, warned):
    models.save(path, {"obs_0": [2]}, ["continuous_actions"], f"continuous_actions = {body}", continuous=2)
    report = printed()
    assert "decisions" in report and any("a pass shows little" in x["message"] for x in report["findings"]) == warned
