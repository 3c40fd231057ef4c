import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.playing import adapted, assert_plays, said
from tests.sources.skrl_runs import LOG_STD, SCALED, SCALER, SEEN, elu, linear, output, run, save, through
from tests.sources.test_formats import mutated, read_or_refuse

SEPARATE = ("net_container.0", "net_container.2")
OLD = {"hiddens": [8], "hidden_activation": ["elu"], "input_shape": "Shape.STATES", "output_shape": "Shape.ACTIONS"}
OTHER_SCALER = SCALER | {"running_mean": SCALER["running_mean"] + 1}


def plays(folder, content, settings, expected, spec=None, **options):
    out, report = adapted(save(folder, content, settings), folder, spec, sample=bool(options) or None)
    assert_plays(out, [SEEN], expected, **options)
    return report


def refusal(folder, content, settings, spec=None, name="best_agent.pt"):
    with pytest.raises(BridgeError) as caught:
        read_source(save(folder, content, settings, name), Spec.load(spec))
    return f"{caught.value.code}: {caught.value}"


def then(*steps):
    return {"actions": {"continuous": {"then": list(steps)}}}


def container(settings):
    return settings["models"]["policy"]["network"][0]


@pytest.mark.parametrize("scaler", ["observation_preprocessor", "state_preprocessor"])
@pytest.mark.parametrize("names", [SEPARATE, ("net_container.0", "policy_layer")])
def test_a_gaussian_plays_as_trained(tmp_path, names, scaler):
    report = plays(tmp_path, *run(names, scaler=scaler), output() + np.exp([-1, 0, 2]), noise=1)
    assert not [finding for finding in report.findings if finding.level == "warning"]


def test_the_limits_of_the_std(tmp_path):
    plays(tmp_path, *run(min_log_std=-0.5, max_log_std=0), output() + np.exp([-0.5, 0, 0]), noise=1)
    content, settings = run(clip_log_std=False)
    content["policy"]["_g_log_std"] = LOG_STD
    plays(tmp_path, content, settings, output() + np.exp(LOG_STD), noise=1)


def test_a_multivariate_gaussian_samples_only_with_a_stated_std(tmp_path):
    files = run(kind="MultivariateGaussianMixin")
    plays(tmp_path, *files, output())
    with pytest.raises(BridgeError, match=r"\[0.367879, 1, 7.38906\] from skrl 2.1.1 on, and to \[0.135335,"):
        adapted(save(tmp_path, *files), tmp_path, sample=True)
    plays(tmp_path, *files, output() + 2, {"actions": {"continuous": {"std": 2}}}, noise=1)


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (("net.0", "net.2"), {}, np.tanh(output())),
        (("net.0", "net.2"), {"output_activation": None}, output()),
        (("net.0", "mean_net.0"), {"output_activation": "tanh", "output_scale": 2.0}, 2 * np.tanh(output())),
        (SEPARATE, {}, output()),
        (("net_container.0", "policy_layer"), {"output_activation": "", "output_scale": 0.5}, output() / 2),
    ],
)
def test_the_settings_of_early_versions(tmp_path, names, options, expected):
    plays(tmp_path, *run(names, scaler="state_preprocessor", **OLD, **options), expected)


def test_several_containers_and_expressions(tmp_path):
    content, settings = run(SEPARATE, "DeterministicMixin", output="1 - 2 * tanh(ACTIONS) / 4")
    container(settings).update(layers=["flatten", {"linear": [8, True]}])
    head = {"name": "head", "input": "concatenate([net, OBSERVATIONS])", "layers": [{"linear": {"features": 4}}]}
    settings["models"]["policy"]["network"].append(head)
    content["policy"] = linear("net_container.1", 5, 8) | linear("head_container.0", 13, 4)
    content["policy"] |= linear("head_container.1", 4, 3)
    last = through(through(np.hstack([elu(through(SCALED, 8)), SCALED]), 4), 3)
    plays(tmp_path, content, settings, 1 - np.tanh(last) / 2)


def test_discrete_actions(tmp_path):
    best = output().argmax(1)[:, None]
    plays(tmp_path, *run(kind="CategoricalMixin"), best)
    plays(tmp_path, *run(kind="CategoricalMixin", unnormalized_log_prob=False, output="softmax(ACTIONS)"), best)
    content, settings = run(SEPARATE, "DeterministicMixin")
    content["q_network"], settings["models"]["q_network"] = content.pop("policy"), settings["models"].pop("policy")
    plays(tmp_path, content, settings, best)


def test_the_branches_come_from_the_spec(tmp_path):
    content, settings = run(kind="MultiCategoricalMixin")
    content["policy"] |= linear("policy_layer", 8, 5)
    logits = through(elu(through(SCALED, 8)), 5)
    best = np.stack([logits[:, :2].argmax(1), logits[:, 2:].argmax(1)], 1)
    plays(tmp_path, content, settings, best, {"agent": {"branches": [2, 3]}})
    assert "does not record their sizes" in refusal(tmp_path, content, settings)
    assert "[2, 2] do not" in refusal(tmp_path, content, settings, {"agent": {"branches": [2, 2]}})


def test_bounds_are_asked_for_and_never_guessed(tmp_path):
    files = run(clip_actions=True)
    assert "clip_actions" in said(plays(tmp_path, *files, output()), "warning", "missing-bounds")
    report = plays(tmp_path, *files, output(), then({"clip": [-np.inf, np.inf]}))
    assert not said(report, "warning", "missing-bounds")
    expected = np.clip(np.clip(output(), -1, 1) - np.exp([-1, 0, 2]), -1, 1)
    plays(tmp_path, *run(clip_actions=True, clip_mean_actions=True), expected, then({"clip": [-1, 1]}), noise=-1)


def test_the_options_of_the_preprocessor(tmp_path):
    content, settings = run()
    settings["agent"]["observation_preprocessor_kwargs"] = {"clip_threshold": 2, "epsilon": 0.5}
    scaled = (SEEN - SCALER["running_mean"]) / (np.sqrt(SCALER["running_variance"]) + 0.5)
    plays(tmp_path, content, settings, output(np.clip(scaled, -2, 2)))


def test_the_critics_preprocessor_is_not_the_policys(tmp_path):
    content, settings = run()
    content["state_preprocessor"], settings["agent"]["state_preprocessor"] = OTHER_SCALER, "RunningStandardScaler"
    plays(tmp_path, content, settings, output())
    del content["observation_preprocessor"]
    settings["agent"]["observation_preprocessor"] = None
    assert "do not show the version" in refusal(tmp_path, content, settings)
    plays(tmp_path, content, settings, output(SEEN), {"checkpoint": {"normalize": False}})


def test_skrl_2_with_the_yaml_of_skrl_1(tmp_path):
    content, settings = run()[0], run(scaler="state_preprocessor")[1]
    plays(tmp_path, content, settings, output())
    container(settings)["input"] = "STATES"
    assert "STATES is not the observations" in refusal(tmp_path, content, settings)


def test_one_of_several_agents(tmp_path):
    content, settings = run()
    team = {"cart": content | {"observation_preprocessor": OTHER_SCALER}, "pole": content}
    assert '"cart", "pole"' in refusal(tmp_path, team, settings)
    plays(tmp_path, team, settings, output(), {"checkpoint": {"observation_key": "pole"}})


@pytest.mark.parametrize("name", ["{}_800.pt", "best_{}.pt", "best_left_hand_{}.pt"])
def test_parts_that_were_stored_separately(tmp_path, name):
    content, settings = run()
    assert "not beside it" in refusal(tmp_path, content["policy"], settings, name=name.format("policy"))
    assert "only the value" in refusal(tmp_path, content["value"], settings, name=name.format("value"))
    assert "holds only the" in refusal(tmp_path, SCALER, settings, name=name.format("observation_preprocessor"))
    assert_plays(adapted(tmp_path / "checkpoints" / name.format("policy"), tmp_path)[0], [SEEN], output())


@pytest.mark.parametrize("layers", [{}, {"layers": ["net", "mean_layer"]}])
def test_a_class_of_the_users_own_keeps_its_preprocessor(tmp_path, layers):
    content, _ = run(("net.0", "mean_layer"), scaler="state_preprocessor")
    assert "activation: NAME" in refusal(tmp_path, content, None)
    spec = {"checkpoint": {"activation": "elu"} | layers}
    plays(tmp_path, content, None, output() + np.exp([-1, 0, 2]), spec, noise=1)


def test_a_recurrent_class_is_sent_to_the_recipe_with_the_preprocessor(tmp_path):
    content, _ = run(("net.0", "mean_layer"))
    content["policy"] |= {f"lstm.weight_{side}_l0": np.ones((20, 5), "f4") for side in ("ih", "hh")}
    message = refusal(tmp_path, content, None, {"checkpoint": {"activation": "elu"}})
    assert "recurrent" in message
    assert "skrl.md" in message


def test_an_activation_that_skrl_ignored_is_written_as_empty(tmp_path):
    content, settings = run(("net_container.0", "net_container.1"))
    container(settings)["activations"] = ""
    plays(tmp_path, content, settings, through(through(SCALED, 8), 3))


def test_the_specs_activation_wins_with_a_warning(tmp_path):
    report = plays(tmp_path, *run(), through(np.tanh(through(SCALED, 8)), 3), {"checkpoint": {"activation": "tanh"}})
    assert "elu" in said(report, "warning", "settings-overridden")


@pytest.mark.parametrize(
    "change",
    [
        lambda _, settings: container(settings).update(layers=[9]),
        lambda _, settings: container(settings).update(layers=[8, 8]),
        lambda content, _: content["policy"].update(linear("net_container.2", 8, 8)),
        lambda _, settings: container(settings).update(name="other"),
        lambda _, settings: settings["models"].update(separate=True),
        lambda _, settings: settings["models"]["policy"].update({"class": "CategoricalMixin"}),
        lambda _, settings: settings["agent"].update(observation_preprocessor=None),
        lambda content, _: content.pop("observation_preprocessor"),
        lambda content, _: content.update(target_policy={}),
    ],
)
def test_the_settings_of_another_run_are_refused(tmp_path, change):
    change(*(files := run()))
    assert refusal(tmp_path, *files).startswith("mismatched-settings")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"layers": [{"conv2d": [8, 3]}]}, "conv2d"),
        ({"layers": [{"linear": {"features": 8, "dropout": 0.1}}]}, "dropout"),
        ({"activations": "gelu"}, "gelu"),
        ({"input": "OBSERVATIONS[:, 1:]"}, "OBSERVATIONS[:, 1:]"),
        ({"residual": True}, "residual"),
    ],
)
def test_an_unknown_layer_is_refused_by_name(tmp_path, change, named):
    content, settings = run()
    container(settings).update(change)
    assert named in (message := refusal(tmp_path, content, settings))
    assert message.startswith("unknown-architecture")


@pytest.mark.parametrize("text", ["exp(ACTIONS)", "ACTIONS.abs()", "ACTIONS ** 2", "1if ACTIONS else 2", "(ACTIONS"])
def test_an_unknown_expression_is_refused_by_name(tmp_path, text):
    assert f'output is "{text}"' in refusal(tmp_path, *run(output=text))


def test_a_checkpoint_from_jax_is_named(tmp_path):
    (tmp_path / "agent.pickle").write_bytes(pickle.dumps({"policy": b"\x81", "value": b"\x81"}, 4))
    with pytest.raises(BridgeError, match="skrl with JAX"):
        read_source(tmp_path / "agent.pickle", Spec())


@pytest.fixture(scope="module", params=[{}, OLD])
def sample(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("skrl")
    return save(folder, *run(clip_actions=True, min_log_std=-3, **request.param)), folder / "params" / "agent.yaml"


@given(st.data())
def test_a_mutated_checkpoint_is_read_or_refused(sample, data):
    members = saving.members_of(path := sample[0])
    members["archive/data.pkl"] = data.draw(mutated(members["archive/data.pkl"]))
    read_or_refuse(path, path, saving.save_zip(path.with_name("other"), members).read_bytes())


@given(st.data())
def test_mutated_settings_are_read_or_refused(sample, data):
    path, settings = sample
    lines = settings.read_text().splitlines()
    index = data.draw(st.integers(0, len(lines) - 1))
    value = data.draw(st.sampled_from(["", "[]", "[[1]]", "{a: b}", "[{linear: []}]", "-1", "0", ".nan", "1e999", "x"]))
    lines[index] = f"{lines[index].partition(':')[0]}: {value}"
    read_or_refuse(path, settings, "\n".join(lines).encode())
    read_or_refuse(path, settings, data.draw(mutated(settings.read_bytes())))
