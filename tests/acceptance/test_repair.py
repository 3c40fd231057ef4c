"""Models that are in ML-Agents' form, or nearly, adapt with no spec and act as before."""

import numpy as np
import onnx
import onnxruntime
import pytest

from mlagents_bridge import BridgeError, Spec, adapt, check
from tests.acceptance.recorded import FAMILIES, wrappers
from tests.models import normal, run, width

KINDS = ("continuous_actions", "discrete_actions")
PUBLIC = ("mlagents-hybrid-grid", "mlagents-volleyball", "unity-colab-dqn-visual")
RECIPES = [f"{letter}_" for letter in "abcdefg"]  # the other hand-wrapped models are deviations from these
NO_MASKS = ("b_masks_unused", "g_unused_inputs")  # the result obeys the masks, which these never did

# Hand-wrapped models whose fault no repair can mend, with the code of the refusal.
BEYOND_REPAIR = {
    "sensor-size": """x_image_h_w_swapped x_buffer_dims_swapped x_obs_too_large x_obs_too_small x_masks_too_wide
        variant_sensor_smaller variant_sensor_larger variant_sensor_order variant_image_hw_swapped
        variant_buffer_transposed""",
    "action-size": """x_actions_too_wide x_actions_too_narrow x_action_count_smaller x_branch_size x_branch_count
        x_continuous_for_discrete_agent variant_actions_fewer variant_actions_more variant_branch_size
        variant_branch_count variant_agent_discrete_model_continuous variant_const_size_lies""",
    "bad-spec": "variant_sensor_missing",
    "open-choice": "x_memory_no_output variant_memory_no_out",
}
REFUSALS = {name: code for code, names in BEYOND_REPAIR.items() for name in names.split()}


def as_barracuda_delivers(value):
    """A buffer sensor arrives with its two axes exchanged in memory."""
    return value.reshape(len(value), value.shape[2], value.shape[1]).transpose(0, 2, 1) if value.ndim == 3 else value


def observations(report, agents, seed):
    """The same observation for every agent, with the first action of each branch forbidden where a choice is left."""
    random, feeds = np.random.default_rng(seed), {}
    for i, sensor in enumerate(report.sensors):
        shape = sensor["shape"]
        value = random.random(shape) if len(shape) == 3 else 0.3 * random.standard_normal(shape)
        feeds[f"obs_{i}"] = np.broadcast_to(value.astype("f4"), (agents, *shape))
    masks = [int(i > 0 or size < 3) for size in report.branches for i in range(size)] or [1]
    return {**feeds, "action_masks": np.tile(masks, (agents, 1))}


def step(path, feeds, memory=None):
    """One decision, with the old names of the inputs fed too."""
    agents = len(feeds["obs_0"])
    memory = np.zeros((agents, 1, width(path, "recurrent_in"))) if memory is None else memory
    old = {"vector_observation": feeds["obs_0"], "visual_observation_0": feeds["obs_0"]}
    return run(path, **feeds, **old, recurrent_in=memory, epsilon=normal(agents, width(path, "epsilon"), seed=agents))


def assert_same_greedy_actions(source, result, report, deliver=(np.asarray, np.asarray), agents=2):
    """Over three decisions, with memory carried. Returns how many outputs were compared."""
    memories, compared = [None, None], 0
    for seed in range(3):
        feeds = observations(report, agents, seed)
        both = [
            step(path, {name: how(value) for name, value in feeds.items()}, memory)
            for path, how, memory in zip((source, result), deliver, memories, strict=True)
        ]
        memories = [outputs.get("recurrent_out") for outputs in both]
        for kind in KINDS:
            theirs = both[0].get(f"deterministic_{kind}", None if report.samples else both[0].get(kind))
            if theirs is not None and f"deterministic_{kind}" in both[1]:
                np.testing.assert_allclose(both[1][f"deterministic_{kind}"].ravel(), theirs.ravel(), atol=1e-4)
                compared += 1
        if memories[1] is not None:
            np.testing.assert_allclose(memories[1].ravel(), memories[0].ravel(), atol=1e-4)
    return compared


def assert_same_distribution(source, result, report, deliver=(np.asarray, np.asarray)):
    """Kolmogorov and Smirnov's distance for each action, which chance passes about once in 100,000 times."""
    draws = 300 if any(len(sensor["shape"]) > 1 for sensor in report.sensors) else 3000
    feeds = observations(report, draws, 0)
    onnxruntime.set_seed(0)
    theirs, ours = (
        step(path, {name: how(value) for name, value in feeds.items()})
        for path, how in zip((source, result), deliver, strict=True)
    )
    if theirs["version_number"].item() == 2 and "discrete_actions" in ours:  # Unity drew from log-probabilities
        scores = theirs["discrete_actions"]
        theirs["discrete_actions"] = (scores + np.random.default_rng(0).gumbel(size=scores.shape)).argmax(1)
    for kind in set(KINDS) & set(ours):
        for a, b in zip(theirs[kind].reshape(draws, -1).T, ours[kind].T, strict=True):
            marks = np.concatenate([a, b]) + 1e-4
            shares = [np.searchsorted(np.sort(each), marks) / draws for each in (a, b)]
            assert np.abs(shares[0] - shares[1]).max() < 3.5 / draws**0.5, kind


def test_trained_models_keep_their_actions_and_their_sampling(shared, tmp_path):
    paths = [*sorted(shared.glob("prefabs/*/*.onnx")), *(shared / "public" / name / "policy.onnx" for name in PUBLIC)]
    assert len(paths) >= 17
    for path in paths:
        out, nodes = tmp_path / f"{path.parent.name}.onnx", onnx.load(path).graph.node
        report = adapt(path, out, target="sentis" if "buffer" in path.parent.name else None)
        assert check(out).ok, path
        assert report.samples == any(node.op_type in ("Multinomial", "RandomNormalLike") for node in nodes), path
        assert_same_greedy_actions(path, out, report)
        assert_same_distribution(path, out, report)


@pytest.mark.parametrize("family", FAMILIES)
def test_hand_wrapped_models_are_repaired_or_refused(shared, tmp_path, family):
    refused, compared = {}, 0
    records = list(wrappers(shared, family))
    for record in records:
        out, spec = tmp_path / f"{record.name}.onnx", Spec(agent=record.agent)
        try:
            report = adapt(record.path, out, spec, target=family)
        except BridgeError as refusal:
            refused[record.name] = refusal.code
            assert not out.exists()
            continue
        found = check(out, spec=spec)
        assert [each.code for each in found.findings if each.level != "note"] in ([], ["memory-leak"]), record.name
        if set(record.outcomes.values()) == {"worked"} and record.name[:2] in RECIPES and record.name not in NO_MASKS:
            compared += assert_same_greedy_actions(record.path, out, report, agents=1)
    expected = {record.name: REFUSALS[record.name] for record in records if record.name in REFUSALS}
    assert refused == expected
    assert compared >= 50


@pytest.mark.parametrize(
    ("path", "made_for"),
    [
        ("unity/barracuda/wrappers/f_buffer_pooled.onnx", "barracuda"),
        ("unity/barracuda/wrappers/f_buffer_flat.onnx", "barracuda"),
        ("unity/sentis/wrappers/f_buffer.onnx", "sentis"),
        ("prefabs/sorter-buffer-rigidbody/Sorter.onnx", "sentis"),
    ],
)
def test_a_buffer_sensor_moves_to_the_other_engine_and_back(shared, tmp_path, path, made_for):
    deliver = {"barracuda": as_barracuda_delivers, "sentis": np.asarray}
    source = last = shared / path
    with pytest.raises(BridgeError, match=r"barracuda.*sentis"):
        adapt(source, tmp_path / "any.onnx")
    for target in ("sentis" if made_for == "barracuda" else "barracuda", made_for):
        report = adapt(last, tmp_path / f"{target}.onnx", target=target)
        last = tmp_path / f"{target}.onnx"
        assert check(last, target=target).ok
        assert assert_same_greedy_actions(source, last, report, (deliver[made_for], deliver[target]))
        assert_same_distribution(source, last, report, (deliver[made_for], deliver[target]))


@pytest.mark.parametrize(
    "case",
    [
        "corpus/sb3-ppo-box-sampling-dynamo",
        "corpus/sb3-ppo-discrete-sampling-dynamo",
        "corpus/sb3-flattened-branches-opset17",
        "corpus/sb3-framestack-single-frame-opset17",
        "corpus/sb3-multiinput-image-vector-discrete-dynamo",
        "corpus/rslrl-lstm-2layer-dynamo",
        "corpus/torch-hybrid-opset17",
        "corpus/torch-entity-attention-dynamo",
        "public/isaaclab-g1-history",
    ],
)
def test_adapting_a_result_again_changes_nothing(shared, tmp_path, case):
    first, second = tmp_path / "first.onnx", tmp_path / "second.onnx"
    target = "barracuda" if "entity" in case else None
    report = adapt(shared / case / "policy.onnx", first, shared / case / "spec.yaml", target=target)
    again = adapt(first, second, target=target)
    assert len(onnx.load(second).graph.node) <= len(onnx.load(first).graph.node)
    assert second.stat().st_size <= first.stat().st_size
    assert (again.sensors, again.samples, again.memory_size) == (report.sensors, report.samples, report.memory_size)
    feeds = observations(report, 3, 0)
    np.testing.assert_equal(step(second, feeds), step(first, feeds))
