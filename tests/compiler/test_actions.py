"""Choosing, masking and sampling. The policy returns its observation, so a test sets the scores itself."""

import itertools

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from tests.models import echo, normal, parse, play, width

DRAWS = 20_000


def adapted(tmp_path, policy, branches, sample=None, **head):
    spec = {"agent": {"branches": branches}, "actions": {"discrete": {"from": "action", **head}}}
    adapt(policy, tmp_path / "out.onnx", spec, sample=sample)

    def decide(scores, masks=None):
        feeds = {"obs_0": scores} if masks is None else {"obs_0": scores, "action_masks": masks}
        (outputs,) = play(tmp_path / "out.onnx", [feeds])
        return outputs["discrete_actions"], outputs["deterministic_discrete_actions"]

    return decide


def random_masks(agents, branches):
    """About half of each branch, and never nothing."""
    noise = np.split(normal(agents, sum(branches), seed=1), np.cumsum(branches)[:-1], 1)
    return [(part > 0) | (part == part.max(1, keepdims=True)) for part in noise]


@pytest.mark.parametrize("branches", [[4], [3, 1, 2], [70, 5]])
@pytest.mark.parametrize("kind", ["logits", "q_values", "probabilities"])
def test_greedy_is_the_best_allowed_action(tmp_path, kind, branches):
    policy = parse(f"(float[N,{sum(branches)}] obs) => (float[N,{sum(branches)}] action) {{ action = Exp(obs) }}")
    scores, masks = normal(50, sum(branches)), random_masks(50, branches)
    parts = np.split(scores, np.cumsum(branches)[:-1], 1)
    want = np.stack([np.where(mask, part, -np.inf).argmax(1) for part, mask in zip(parts, masks, strict=True)], 1)
    for got in adapted(tmp_path, policy, branches, kind=kind)(scores, np.hstack(masks)):
        assert got.dtype == np.int64
        np.testing.assert_array_equal(got, want)


def test_a_tie_goes_to_the_first_allowed_action(tmp_path):
    _, got = adapted(tmp_path, echo(3), [3], kind="logits")([[1, 1, 1], [1, 1, 1]], [[1, 1, 1], [0, 1, 1]])
    assert got.tolist() == [[0], [1]]


@pytest.mark.parametrize("sample", [False, True])
@pytest.mark.parametrize("low", [-1e8, -1e20, -3e38, -np.inf])
def test_a_forbidden_action_loses_to_any_score(tmp_path, low, sample):
    for got in adapted(tmp_path, echo(3), [3], sample, kind="logits")([[1e20, low, 5]], [[0, 1, 0]]):
        assert got.tolist() == [[1]]


@pytest.mark.parametrize("branches", [[3, 2], [2, 3, 2], [62, 4]])
def test_a_joint_action_is_allowed_when_all_its_parts_are(tmp_path, branches):
    joint = list(itertools.product(*map(range, branches)))
    scores, masks = normal(30, len(joint)), random_masks(30, branches)
    allowed = np.array([np.all([mask[:, i] for mask, i in zip(masks, each, strict=True)], 0) for each in joint]).T
    want = np.array(joint)[np.where(allowed, scores, -np.inf).argmax(1)]
    for got in adapted(tmp_path, echo(len(joint)), branches, kind="logits", flattened=True)(scores, np.hstack(masks)):
        np.testing.assert_array_equal(got, want)


def test_tied_joint_actions_are_not_mixed_into_a_third(tmp_path):
    for got in adapted(tmp_path, echo(4), [2, 2], kind="q_values", flattened=True)([[-9, 5, 5, 0], [1, 1, 1, 1]]):
        assert got.tolist() == [[0, 1], [0, 0]]


def test_quantiles_are_averaged(tmp_path):
    policy = parse("(float[N,6] obs) => (float[N,2,3] action) { action = Reshape(obs, to) }", to=np.array([-1, 2, 3]))
    assert adapted(tmp_path, policy, [3], kind="quantiles")([[9, 4, 0, -9, 1, 2]])[1].tolist() == [[1]]


def test_masks_reach_the_scores_behind_an_argmax(tmp_path):
    policy = parse("(float[N,3] obs) => (int64[N] action) { action = ArgMax<axis=1, keepdims=0>(obs) }")
    assert adapted(tmp_path, policy, [3], kind="indices")([[1, 3, 2]], [[1, 0, 1]])[1].tolist() == [[2]]


@pytest.mark.parametrize(("kind", "ending"), [("logits", "Identity"), ("probabilities", "Softmax")])
def test_samples_follow_the_softmax_of_the_allowed_actions(tmp_path, kind, ending):
    policy = parse(f"(float[N,6] obs) => (float[N,6] action) {{ action = {ending}(obs) }}")
    scores, masks = np.log([1, 2, 50, 5, 3, 1]), [1, 1, 0, 1, 1, 1]
    drawn, best = adapted(tmp_path, policy, [4, 2], True, kind=kind)([scores] * DRAWS, [masks] * DRAWS)
    shares = np.bincount(drawn[:, 0] * 2 + drawn[:, 1], minlength=8) / DRAWS
    np.testing.assert_allclose(shares, np.outer([1 / 8, 2 / 8, 0, 5 / 8], [3 / 4, 1 / 4]).ravel(), atol=0.012)
    assert not (drawn[:, 0] == 2).any()
    assert (best == [3, 0]).all()


@pytest.mark.parametrize(
    "spread", [{"std": [0.5, 2]}, {"log_std": np.log([0.5, 2]).tolist()}, {"std": "action[2:4]"}], ids=str
)
def test_noise_has_the_stated_spread_and_comes_before_the_steps(tmp_path, spread):
    head = {"from": "action[0:2]", **spread, "then": [{"scale": 3}]}
    adapt(echo(4), tmp_path / "out.onnx", {"actions": {"continuous": head}}, sample=True)
    (outputs,) = play(tmp_path / "out.onnx", [{"obs_0": [[1, -1, 0.5, 2]] * DRAWS}])
    np.testing.assert_allclose(outputs["continuous_actions"].mean(0), [3, -3], atol=0.15)
    np.testing.assert_allclose(outputs["continuous_actions"].std(0), [1.5, 6], rtol=0.03)
    assert (outputs["deterministic_continuous_actions"] == [3, -3]).all()


@pytest.mark.parametrize(("sample", "columns"), [(None, 2), (False, 0)])
def test_a_source_that_samples_keeps_sampling_unless_told_not_to(tmp_path, sample, columns):
    policy = parse("(float[N,2] obs) => (float[N,2] action) { z = RandomNormalLike(obs)  action = Add(obs, z) }")
    report = adapt(policy, tmp_path / "out.onnx", {"actions": {"continuous": {"from": "action"}}}, sample=sample)
    assert (width(tmp_path / "out.onnx", "epsilon"), report.samples) == (columns, bool(columns))


def test_a_spread_alone_adds_no_randomness(tmp_path):
    adapt(echo(2), tmp_path / "out.onnx", {"actions": {"continuous": {"from": "action", "std": 1}}})
    assert width(tmp_path / "out.onnx", "epsilon") == 0


@pytest.mark.parametrize(
    ("actions", "words"),
    [({"discrete": {"from": "action", "kind": "q_values"}}, "q_values"), ({"continuous": {"from": "action"}}, "std")],
)
def test_sampling_with_no_distribution_is_refused(tmp_path, actions, words):
    with pytest.raises(BridgeError, match=words):
        adapt(echo(2), tmp_path / "out.onnx", {"actions": actions}, sample=True)
