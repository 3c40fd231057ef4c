"""ML-Agents' own checkpoints act as its own export does, or are refused."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.cli import main
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.mlagents_runs import BODY, ENCODER, GAUSSIAN, Run
from tests.sources.playing import adapted, assert_plays, play, said
from tests.sources.test_formats import loaded_by, mutated


def sensors(*shapes):
    return {"agent": {"sensors": [list(shape) for shape in shapes]}}


def bounded(actions):
    return np.clip(actions, -3, 3) / 3


def assert_right(run, folder, spec=None, **options):
    out, report = adapted(run.save(folder), folder, spec, **options)
    assert_plays(out, run.observations, bounded(run["mean"]))
    assert {finding.code for finding in report.findings if finding.level == "warning"} <= {"memory-leak"}
    return out, report


def refusal(path, spec=None):
    with pytest.raises(BridgeError) as caught:
        read_source(path, Spec.load(spec or {}))
    return str(caught.value)


def test_normalisers_show_the_sensors_and_actions_are_sampled(tmp_path):
    run = Run([(3,), (5,), (3,)], normalize=True)
    out, _ = assert_right(run, tmp_path)
    for noise in (0.5, 40):
        assert_plays(out, run.observations, bounded(run["mean"] + noise * run["std"]), noise=noise)


def test_the_spec_can_turn_sampling_off(tmp_path):
    run = Run([(3,)])
    out, _ = assert_right(run, tmp_path, sample=False)
    assert_plays(out, run.observations, bounded(run["mean"]), noise=1)


def test_sac_has_its_tanh_only_on_the_sampled_action(tmp_path):
    run = Run([(3,)], trainer="sac")
    out, _ = adapted(run.save(tmp_path), tmp_path, {"actions": {"continuous": {"then": [{"scale": 2}]}}})
    assert_plays(out, run.observations, 2 * run["mean"])
    assert_plays(out, run.observations, 2 * np.tanh(run["mean"] + 0.5 * run["std"]), noise=0.5)
    out, _ = adapted(run.save(tmp_path), tmp_path, sample=False)
    assert_plays(out, run.observations, np.tanh(run["mean"]), noise=0.5)


def test_hybrid_actions_with_masks_and_memory(tmp_path):
    run, agents = Run([(3,)], memory=4, branches=(3, 2)), 4000
    out, _ = assert_right(run, tmp_path)
    session = onnxruntime.InferenceSession(str(out))
    random, logits = np.random.default_rng(0), run["logits_0"][0]
    feeds = {port.name: np.zeros((agents, *port.shape[1:]), "f4") for port in session.get_inputs()}
    feeds["obs_0"] += run.observations[0][0]
    feeds["epsilon"] += random.normal(size=feeds["epsilon"].shape)
    feeds["action_masks"] += np.arange(5) != logits.argmax()
    drawn, greedy, memory = session.run(["discrete_actions", "deterministic_discrete_actions", "recurrent_out"], feeds)
    odds = np.exp(logits) * (logits < logits.max())
    np.testing.assert_allclose(np.bincount(drawn[:, 0], minlength=3) / agents, odds / odds.sum(), atol=0.03)
    assert greedy[0].tolist() == [odds.argmax(), run["logits_1"][0].argmax()]
    np.testing.assert_allclose(memory[0, 0], run["memory"][0], atol=1e-5)


def test_discrete_actions_alone(tmp_path):
    run = Run([(3,)], continuous=0, branches=(4,), trainer="sac")
    out, _ = adapted(run.save(tmp_path), tmp_path)
    assert play(out, *run.observations)[:, 0].tolist() == run["logits_0"].argmax(1).tolist()


@pytest.mark.parametrize(
    ("encoder", "shape"),
    [
        ("simple", (3, 21, 29)),
        ("nature_cnn", (1, 45, 36)),
        ("resnet", (2, 15, 24)),
        ("match3", (7, 5, 6)),
        ("fully_connected", (5, 4, 2)),
    ],
)
def test_each_visual_encoder(tmp_path, encoder, shape):
    assert_right(Run([(2,), shape], encoder), tmp_path, sensors((2,), shape))


def test_equal_images_keep_their_order(tmp_path):
    shapes = [(2, 3, 3), (4,), (2, 3, 3), (1,)]
    assert_right(Run(shapes, "fully_connected"), tmp_path, sensors(*shapes))


@pytest.mark.parametrize("shapes", [[(3, 2)], [(2, 3), (4,), (3, 2)]])
def test_attention(tmp_path, shapes):
    assert_right(Run(shapes, normalize=True), tmp_path, sensors(*shapes), target="sentis")


@pytest.mark.parametrize("layers", [1, 3])
def test_a_goal_is_found_by_its_size(tmp_path, layers):
    _, report = assert_right(Run([(2,), (7,), (1,)], normalize=True, goals=(0, 2), layers=layers), tmp_path)
    assert "obs_0 and obs_2" in said(report, "note", "observation-groups")


def test_a_goal_that_could_be_another_sensor_is_refused(tmp_path):
    path = Run([(2,), (3,), (1,)], normalize=True, goals=(1,)).save(tmp_path)
    assert "goal signal. For example, it could be obs_1 or obs_0 with obs_2." in refusal(path)


@pytest.mark.parametrize(
    ("shapes", "asked"),
    [
        ([(3, 20, 20), (4,)], ["20 to 27 pixels wide", "[[3, HEIGHT, WIDTH], [4]]"]),
        ([(3,), (4,)], ["7 values in all", "[[SIZE], [SIZE]]"]),
        ([(5, 2)], ["[[MAX_NUM_OBSERVABLES, 2]]"]),
    ],
)
def test_what_is_not_recorded_is_asked_for(tmp_path, shapes, asked):
    message = refusal(Run(shapes).save(tmp_path))
    assert all(part in message for part in asked)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ([(3, 28, 20), (3,), (4,)], "obs_0 is [3, 28, 20]"),
        ([(20, 20, 3), (3,), (4,)], "[channels, height, width]"),
        ([(3,), (3, 20, 20), (4,)], "obs_0 is [3]"),
        ([(3, 20, 20), (7,)], "has 2 sensors"),
        ([(3, 20, 20), (3,), (5,)], "8 values in all"),
    ],
)
def test_other_sensors_are_refused(tmp_path, stated, cause):
    assert cause in refusal(Run([(3, 20, 20), (3,), (4,)]).save(tmp_path), sensors(*stated))


def test_a_checkpoint_that_lost_its_list_of_modules(tmp_path):
    run = Run([(3,), (4,)])
    path = run.save(tmp_path, lists_modules=False)
    assert "a vector of 7 values" in said(read_source(path, Spec()), "note", "assumed")
    assert_plays(adapted(path, tmp_path, sensors((3,), (4,)))[0], run.observations, bounded(run["mean"]))


def test_torchs_own_list_of_modules_is_read(tmp_path):
    torch = pytest.importorskip("torch")
    actor = torch.nn.Module()
    actor.network_body = torch.nn.ModuleDict({"observation_encoder": torch.nn.Module()})
    actor.network_body.observation_encoder.processors = torch.nn.ModuleList([torch.nn.Module(), torch.nn.Module()])
    policy = actor.state_dict()
    policy.update({key: torch.tensor(x) for key, x in Run([(3,), (4,)]).weights.items()})
    torch.save({"Policy": policy}, tmp_path / "checkpoint.pt")
    assert "[[SIZE], [SIZE]]" in refusal(tmp_path / "checkpoint.pt")


def test_the_spec_can_leave_the_normaliser_out(tmp_path):
    run = Run([(3,)])
    statistics = {key: x for key, x in Run([(3,)], normalize=True).weights.items() if ".normalizer." in key}
    run.weights |= statistics
    out, report = adapted(run.save(tmp_path, False), tmp_path, {"checkpoint": {"normalize": False}})
    assert_plays(out, run.observations, bounded(run["mean"]))
    assert said(report, "warning", "not-normalized")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hidden_units": 9}, "hidden_units"),
        ({"num_layers": 3}, "num_layers"),
        ({"normalize": True}, "no normaliser"),
        ({"vis_encode_type": "resnet"}, "has match3"),
        ({"memory": None}, "an LSTM"),
        ({"memory": {"memory_size": 8}}, "memory_size"),
        ({"trainer_type": "sac"}, "not trained with SAC"),
        ({"trainer_type": "dqn"}, "dqn"),
        ({"activation": "relu"}, "activation is a setting"),
    ],
)
def test_settings_of_another_run_are_refused(tmp_path, change, cause):
    run = Run([(1, 5, 5), (2,)], "match3", memory=4)
    for content in ({"behaviors": {"Ball": run.settings(**change)}}, {"default_settings": run.settings(**change)}):
        assert cause in refusal(run.save(tmp_path, content), sensors(*run.sensors))


def test_the_behavior_is_found_by_name_or_else_by_fit(tmp_path):
    run = Run([(3,)])
    content = {"behaviors": {"Big.v2": run.settings(hidden_units=9), "Ball": run.settings(deterministic=True)}}
    for name in ("Ball/checkpoint.pt", "Copy/checkpoint.pt", "Big.v2/Ball-500.pt"):
        source = read_source(run.save(tmp_path, content, name), Spec())
        assert "Deterministic Inference" in said(source, "note", "settings")
        assert source.actions.sample
    assert "Big.v2.network_settings.hidden_units" in refusal(run.save(tmp_path, content, "Big.v2/checkpoint.pt"))


def test_a_behavior_overrides_the_default_settings(tmp_path):
    run = Run([(3,)])
    defaults = run.settings(hidden_units=9, memory={"memory_size": 8})
    own = {"network_settings": {"hidden_units": 6, "memory": None}}
    source = read_source(run.save(tmp_path, {"default_settings": defaults, "behaviors": {"Ball": own}}), Spec())
    assert "configuration.yaml" in said(source, "note", "settings")
    assert "hidden_units" in refusal(run.save(tmp_path, {"default_settings": defaults, "behaviors": {"Ball": {}}}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_as_windows_saves_them(tmp_path, encoding):
    run = Run([(3,)])
    path, settings = run.save(tmp_path), tmp_path / "configuration.yaml"
    settings.write_text(settings.read_text(), encoding=encoding, newline="\r\n")
    assert "configuration.yaml" in said(read_source(path, Spec()), "note", "settings")


def test_the_weights_are_enough(tmp_path):
    run = Run([(3,)], trainer="sac", memory=4)
    run.weights["value_heads.value_heads.extrinsic.bias"] = np.ones(1, "f4")
    out, _ = adapted(path := run.save(tmp_path, False), tmp_path, sample=False)
    assert_plays(out, run.observations, np.tanh(run["mean"]), noise=1)
    assert "torch" not in loaded_by([path])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (f"{BODY}.seq_layers", "network_body.linear_encoder.seq_layers", "0.25 or older"),
        ("action_model.", "q_network.", "trainer plugin"),
        ("conv_layers.2", "conv_layers.3", "visual encoder is none of"),
        ("processors.0.dense", "processors.0.head", "encoder of obs_0"),
    ],
)
def test_other_networks_are_named(tmp_path, old, new, cause):
    run = Run([(1, 5, 5)], "match3")
    run.weights = {key.replace(old, new): x for key, x in run.weights.items()}
    assert cause in refusal(run.save(tmp_path), sensors((1, 5, 5)))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (f"{GAUSSIAN}.gain", np.ones(2, "f4"), "left over"),
        (f"{GAUSSIAN}.mu.bias", np.full(2, np.nan, "f4"), "diverged"),
        (f"{ENCODER}.processors.0.normalizer.normalization_steps", np.array(0, np.int64), "not above zero"),
    ],
)
def test_bad_weights_are_refused(tmp_path, key, value, cause):
    run = Run([(3,)], normalize=True)
    run.weights[key] = value
    assert cause in refusal(run.save(tmp_path))


def test_an_actor_with_another_trainers_critic_is_refused(tmp_path):
    assert "tanh" in refusal(Run([(3,)], trainer="sac").save(tmp_path, False, **{"Optimizer:critic": {}}))


@pytest.mark.parametrize("spec", [{"inputs": {"obs_0": "obs_1"}}, {"checkpoint": {"activation": "relu"}}])
def test_keys_that_would_be_ignored_are_refused(tmp_path, spec):
    assert "has no meaning" in refusal(Run([(3,)]).save(tmp_path), spec)


def test_the_spec_that_inspect_prints_is_accepted(tmp_path, capsys):
    run = Run([(3,), (2,)], normalize=True, memory=4, branches=(2,))
    assert main(["inspect", str(run.save(tmp_path))]) == 0
    (tmp_path / "printed.txt").write_text(capsys.readouterr().out, encoding="utf-8")
    assert_right(run, tmp_path, tmp_path / "printed.txt")


def test_a_second_pass_changes_the_sensors(tmp_path):
    run = Run([(3,), (2,)], normalize=True)
    first = adapted(run.save(tmp_path), tmp_path)[0].rename(tmp_path / "first.onnx")
    out, _ = adapted(first, tmp_path, sensors((2,), (3,)) | {"inputs": {"obs_0": "obs_1", "obs_1": "obs_0"}})
    assert_plays(out, run.observations[::-1], bounded(run["mean"]))


def test_a_second_pass_adds_a_flag_for_the_episodes_start(tmp_path):
    run = Run([(3,)], memory=4)
    first = adapted(run.save(tmp_path), tmp_path)[0].rename(tmp_path / "first.onnx")
    out, _ = adapted(first, tmp_path, sensors((3,), (1,)) | {"episode_start": "obs_1"})
    twice = [np.vstack(run.observations * 2), [1, 0, 0, 0] * 2]
    assert_plays(out, twice, bounded(np.vstack([run["mean"]] * 2)))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    run = Run([(2, 2, 2), (2,), (2, 2)], "fully_connected", True, 2, goals=(1,), branches=(2,))
    return run.save(tmp_path_factory.mktemp("run")), Spec.load(sensors(*run.sensors))


@pytest.mark.parametrize("part", ["file", "pickle", "settings"])
@given(st.data())
def test_a_mutated_run_is_read_or_refused(sample, part, data):
    path, spec = sample
    changed = path.parents[1] / "configuration.yaml" if part == "settings" else path
    before = changed.read_bytes()
    if part == "pickle":
        members = saving.members_of(path)
        saving.save_zip(path, members | {"archive/data.pkl": data.draw(mutated(members["archive/data.pkl"]))})
    else:
        changed.write_bytes(data.draw(mutated(before)))
    try:
        assert read_source(path, spec).model.outputs
    except BridgeError as error:
        assert 20 < len(str(error)) < 2000
    finally:
        changed.write_bytes(before)
