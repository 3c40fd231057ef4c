"""A mismatch on the observation's side, or in the making of the recording, is named."""

import numpy as np
import pytest

from tests.models import echo, mlp, normal, parse
from tests.verify.recording.recorded import OBS, against, network, refused, stacked, steps

FIRST = np.zeros(OBS.shape[:2], bool)
FIRST[0] = FIRST[13, :3] = FIRST[27] = True
ONLY_AT_0 = np.arange(40)[:, None].repeat(5, 1) == 0
STACKING = {"agent": {"sensors": [[4]]}, "inputs": {"obs": {"from": "obs_0", "then": [{"history": 2}]}}, **steps()}
DISCRETE = {"actions": {"discrete": {"kind": "logits"}}}
MANY = 2 * normal(200, 5, 4)


def test_a_missing_normaliser_is_the_first_cause_named(tmp_path):
    said = refused(tmp_path, continuous=network((OBS - 1) / 3))
    assert "200 of 200" in said and "from the first decision on" in said
    assert "are:\n- Training normalised" in said


def test_memory_and_episode_starts_are_replayed(tmp_path):
    report = against(tmp_path, STACKING, mlp(8, 3), continuous=network(stacked(OBS, FIRST)), first=FIRST)
    assert report.recording["decisions"] == 200


def smoothed(actions):
    return np.where(FIRST[..., None], actions, 0.8 * actions + 0.2 * np.roll(actions, 1, 0))


@pytest.mark.parametrize(
    ("recorded", "first", "words"),
    [
        (network(stacked(OBS, ONLY_AT_0)), FIRST, "kept from one episode to the next"),
        (network(stacked(OBS, FIRST | True)), FIRST, "cleared at every decision"),
        (network(stacked(OBS, FIRST)), np.roll(FIRST, -1, 0), "`first` marks the last decisions"),
        (network(stacked(OBS, FIRST)), ONLY_AT_0, "does not mark where each episode starts"),
        (network(stacked(OBS, FIRST, start=np.copy)), FIRST, "{history: {frames: 2, start: first}}"),
        (network(stacked(OBS, FIRST, start=np.ones_like)), FIRST, "only in the first decision of an episode"),
        (smoothed(network(stacked(OBS, FIRST))), FIRST, "differs only later, from decision 2 on"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_of_memory(tmp_path, recorded, first, words):
    assert words in refused(tmp_path, STACKING, mlp(8, 3), continuous=recorded, first=first)


@pytest.mark.parametrize(
    ("recorded", "words"),
    [
        (network(OBS.clip(-5, 5)), "add the step {clip: [-5, 5]}"),
        (network(OBS[..., [2, 3, 0, 1]]), "2 stacked frames, and their order is reversed"),
        (np.roll(network(), -1, 0), "Save each observation before env.step"),
        (np.concatenate([network()[..., :2], np.sign(network()[..., 2:])], -1), "only in continuous action 2,"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_without_memory(tmp_path, recorded, words):
    assert words in refused(tmp_path, continuous=recorded)


def test_a_normaliser_too_many(tmp_path):
    spec = {"inputs": {"obs": {"from": "obs_0", "then": [{"normalize": {"mean": 1, "std": 2}}]}}, **steps()}
    assert "were normalised already" in refused(tmp_path, spec, continuous=network())


@pytest.mark.parametrize(
    ("change", "words"), [(lambda x: x[:, :, ::-1], "flip_vertical"), (lambda x: x[:, ::-1], "{reorder: [2, 1, 0]}")]
)
def test_an_image_that_training_saw_otherwise(tmp_path, change, words):
    policy = parse("(float[N,3,5,6] obs) => (float[N,2] action) { x = Flatten(obs) action = MatMul(x, w) }", w=(90, 2))
    images, weights = np.random.default_rng(0).random((20, 3, 5, 6), "f4"), policy.graph.initializer[0].raw_data
    recorded = change(images).reshape(20, -1) @ np.frombuffer(weights, "f4").reshape(90, 2)
    assert words in refused(tmp_path, policy=policy, obs_0=images, continuous=recorded)


def test_sensors_that_changed_places(tmp_path):
    spec = {"agent": {"sensors": [[2], [2]]}, "inputs": {"obs": {"from": ["obs_0", "obs_1"]}}, **steps()}
    said = refused(tmp_path, spec, obs_0=OBS[..., 2:], obs_1=OBS[..., :2], continuous=network())
    assert "obs_0 and obs_1 change places" in said


def test_choices_under_other_numbers(tmp_path):
    said = refused(tmp_path, DISCRETE, discrete=network().argmax(-1) + 1)
    assert "chooses [0, 1, 2], the recorded branch 0 has [1, 2, 3]" in said


def test_masks_are_replayed_and_ignoring_them_is_named(tmp_path):
    masks = np.arange(3) != np.arange(200).reshape(40, 5, 1) % 3
    assert "masks are ignored" in refused(tmp_path, DISCRETE, discrete=network().argmax(-1), action_masks=masks)
    assert against(tmp_path, DISCRETE, discrete=np.where(masks, network(), -9).argmax(-1), action_masks=masks).ok


def test_flattened_branches_may_be_recorded_as_one_choice(tmp_path):
    spec = {"agent": {"branches": [3, 2]}, "actions": {"discrete": {"kind": "logits", "flattened": True}}}
    assert "runs from" in refused(tmp_path, spec, echo(6), "bad-recording", obs_0=normal(50, 6), discrete=np.arange(50))
    assert against(tmp_path, spec, echo(6), obs_0=normal(50, 6), discrete=normal(50, 6).argmax(-1)).ok


@pytest.mark.parametrize("is_sampled", [True, False])
@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_sampling_is_told_from_a_wrong_observation(tmp_path, kind, is_sampled):
    scores = network(MANY if is_sampled else MANY * [1, 0.3, 2, 1] + 0.5)
    if kind == "continuous":
        spec, recorded = steps({"clip": [-1, 1]}), (scores + is_sampled * 0.3 * normal(200, 5, 3, seed=5)).clip(-1, 1)
    else:
        spec, recorded = DISCRETE, (scores + is_sampled * np.random.default_rng(5).gumbel(size=scores.shape)).argmax(-1)
    assert ("scatter at random" in refused(tmp_path, spec, obs_0=MANY, **{kind: recorded})) == is_sampled
