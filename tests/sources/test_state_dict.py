"""Plain state dicts: the chain is built as stated, and whatever the file shows against it is said."""

import pickle
import re

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.playing import adapted, assert_plays, said
from tests.sources.saving import with_modules
from tests.sources.test_formats import mutated

SEEN = np.random.default_rng(0).normal(size=(60, 3)).astype("f4")


def linear(name, inputs, outputs):
    rng = np.random.default_rng(list(name.encode()))
    return {f"{name}.weight": rng.normal(size=(outputs, inputs)).astype("f4")} | bias(name, outputs)


def bias(name, size, leaf="bias"):
    return {f"{name}.{leaf}": np.random.default_rng(list(leaf.encode())).uniform(0.5, 1, size).astype("f4")}


def norm(name, size, *more):
    return {key: x for leaf in ("weight", "bias", *more) for key, x in bias(name, size, leaf).items()}


def mlp(*names):
    sizes = [3, *[4] * (len(names) - 1), 2]
    return {key: x for i, name in enumerate(names) for key, x in linear(name, sizes[i], sizes[i + 1]).items()}


def forward(weights, *names):
    x = SEEN
    for i, name in enumerate(names):
        x = (np.tanh(x) if i else x) @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)
    return x


def run(folder, content, then=(), save=saving.save_torch, inputs=None, **checkpoint):
    spec = {"checkpoint": {"activation": "tanh", **checkpoint}, "actions": {"continuous": {"then": list(then)}}}
    return adapted(save(folder / "actor.pth", content), folder, spec | ({"inputs": inputs} if inputs else {}))


def warnings(report):
    return [finding.code for finding in report.findings if finding.level == "warning"]


@pytest.mark.parametrize("save", [saving.save_torch, saving.save_old_torch])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: weights,
        lambda weights: {"epoch": 3, "model": weights, "adam": {"state": {0: mlp("m")}, "param_groups": ()}},
        lambda weights: {f"module.{key}": x.astype("f8") for key, x in weights.items()},
        lambda weights: weights | {"log_std": np.zeros(2, "f4")},
    ],
)
def test_one_chain_needs_only_its_activation(tmp_path, save, wrap):
    weights = mlp("fc1", "fc2", "out")
    del weights["fc2.bias"]
    path, report = run(tmp_path, wrap(weights), save=save)
    assert_plays(path, [SEEN], forward(weights, "fc1", "fc2", "out"))
    assert re.search(
        r'3 inputs -> "\S*fc1" \(Linear, 4\) -> tanh -> .*out" \(Linear, 2\)\.', said(report, "note", "chain")
    )
    assert "--against" in said(report, "note", "assumed") and not warnings(report)


@pytest.mark.parametrize(
    "layers", ["0.actor", "actor", ["actor.0", "actor.2"], ["0.actor.0.weight", "actor.2"], "0.act"]
)
def test_layers_are_chosen_by_name_or_prefix(tmp_path, layers):
    weights = mlp("critic.0", "critic.2") | mlp("actor.0", "actor.2")
    path, report = run(tmp_path, (weights, mlp("q")), layers=layers)
    assert_plays(path, [SEEN], forward(weights, "actor.0", "actor.2"))
    assert 'left out: "0.critic.0", "0.critic.2", "1.q"' in said(report, "note", "chain") and not warnings(report)


def test_the_line_in_the_refusal_works_once_the_activation_is_filled_in(tmp_path):
    weights = mlp("critic.0", "critic.2") | mlp("fc1", "fc2", "mean") | linear("log_std", 4, 2)
    with pytest.raises(BridgeError, match="which activation") as refusal:
        read_source(saving.save_torch(tmp_path / "a.pt", weights), Spec())
    stated = yaml.safe_load(re.search(r"checkpoint: .*", refusal.value.fix)[0])["checkpoint"]
    with pytest.raises(BridgeError, match="activation cannot be"):
        run(tmp_path, weights, **stated)
    assert_plays(run(tmp_path, weights, layers=stated["layers"])[0], [SEEN], forward(weights, "fc1", "fc2", "mean"))


@pytest.mark.parametrize(
    ("weights", "layers", "cause"),
    [
        (mlp("fc1", "fc3", "fc2", "out"), None, "in which order"),
        (mlp("fc1", "fc2") | {"gain": np.ones(2, "f4")}, None, "which layers"),
        (mlp("fc1", "fc2"), ["fc2", "fc1"], "takes 3 values, but the layer before it gives 2"),
        (mlp("fc1", "fc2"), ["fc1", "fc9"], 'names "fc9".*"fc1", "fc2"'),
        (mlp("local.fc") | mlp("old.fc"), ["fc"], '"local.fc", "old.fc"'),
        ({"conv.weight": np.ones((2, 1, 3, 3), "f4")} | mlp("fc"), None, r"convolution(?s:.*)mlagents_bridge\.adapt"),
        ({"rnn.weight_hh_l0": np.ones((8, 2), "f4")} | mlp("fc"), None, "recurrent layer"),
        (mlp("fc1", "fc2") | bias("fc1", 4, "weight_sigma"), None, '"fc1" .unknown layer'),
        (mlp("fc1", "fc2") | norm("bn", 4, "running_mean", "running_var"), None, "BatchNorm. comes before or after"),
        (linear("n.0", 3, 4) | norm("n.2", 4) | linear("n.4", 4, 2), None, "before or after"),
        ({"model": saving.instance("__main__.Actor", _modules={})}, None, "whole module.*Actor"),
    ],
)
def test_what_is_no_chain_is_refused(tmp_path, weights, layers, cause):
    with pytest.raises(BridgeError, match=cause):
        run(tmp_path, weights, layers=layers)


@pytest.mark.parametrize(
    ("weights", "layers", "cause"),
    [
        (mlp("fc1", "fc2", "fc3"), ["fc1", "fc3"], '"fc2" .Linear. is left out'),
        (mlp("fc1", "fc2") | norm("bn", 4, "running_mean", "running_var"), ["fc1", "fc2"], "BatchNorm. is left out"),
        (mlp("fc1", "fc2") | {"gru.weight_hh": np.ones((12, 4), "f4")}, ["fc1", "fc2"], "recurrent layer. is left out"),
        (mlp("n.0", "n.2", "n.3"), None, 'after "n.2", but its Sequential has none'),
        (with_modules(mlp("n.0", "n.2", "head"), "n.1"), None, 'after "n.2", but its Sequential has none'),
        (with_modules(mlp("n.0", "n.2"), "n.1", "n.3"), None, 'followed by "n.3"'),
    ],
)
def test_evidence_against_the_chain_is_a_warning(tmp_path, weights, layers, cause):
    assert re.search(cause, said(run(tmp_path, weights, layers=layers)[1], "warning", "doubtful-chain"))


@pytest.mark.parametrize(
    ("weights", "layers"),
    [
        (with_modules(mlp("hidden.0", "hidden.1", "out"), "hidden"), None),
        (with_modules(mlp("n.0", "n.2", "head.0"), "n.1", "n.3", "head.1"), None),
        (mlp("a", "b") | norm("bn", 4, "running_var") | {"bn.running_mean": np.zeros(4, "f4")}, ["a", "b"]),
    ],
)
def test_a_right_chain_gets_no_warning(tmp_path, weights, layers):
    assert not warnings(run(tmp_path, weights, ["tanh"], layers=layers)[1])


@pytest.mark.parametrize(
    ("then", "is_right"),
    [
        ([], False),
        (["tanh"], False),
        (["tanh", {"rescale": [-2, 2]}], False),
        ([{"rescale": [-1, 3]}], False),
        (["tanh", {"rescale": [-1, 3]}, {"scale": 5}], True),
        (["tanh", {"scale": 2}, {"offset": 1}], True),
    ],
)
def test_saved_bounds_are_compared_with_the_spec(tmp_path, then, is_right):
    weights = {"action_scale": np.full(2, 2, "f4"), "action_bias": np.ones(2, "f4")} | mlp("fc1", "fc_mu")
    warning = said(run(tmp_path, weights, then)[1], "warning", "missing-bounds")
    assert not warning if is_right else "[tanh, {rescale: [" in warning


def test_statistics_that_are_left_out_are_a_warning(tmp_path):
    weights = {"actor": mlp("fc1", "fc2"), "obs_rms": {"mean": np.ones(3), "var": np.ones(3)}}
    assert "obs_rms.mean" in said(run(tmp_path, weights, layers="actor")[1], "warning", "not-normalized")
    assert not warnings(run(tmp_path, weights, layers="actor", normalize=False)[1])
    inputs = {"obs": {"from": "obs_0", "then": [{"normalize": {"mean": 1, "var": 1}}]}}
    assert not warnings(run(tmp_path, weights, layers="actor", inputs=inputs)[1])


def test_a_recording_confirms_the_activation_or_shows_the_chain(tmp_path):
    weights, seen = mlp("fc1", "fc2"), tmp_path / "run.npz"
    np.savez(seen, obs_0=SEEN, continuous=forward(weights, "fc1", "fc2"))
    path = saving.save_torch(tmp_path / "a.pt", weights)
    spec = {"checkpoint": {"activation": "tanh"}, "agent": {"continuous": 2}}
    assert not said(adapted(path, tmp_path, spec, against=seen)[1], "note", "assumed")
    with pytest.raises(BridgeError, match=r"may be the cause:\n.* -> relu -> "):
        adapted(path, tmp_path, spec | {"checkpoint": {"activation": "relu"}}, against=seen)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("order", ["LBADL", "LANL", "BLAL", "LNALABL"])
def test_torchs_own_files_with_normalisation_layers(tmp_path, order, is_zip):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    makers = {"L": lambda: nn.Linear(3, 3), "B": lambda: nn.BatchNorm1d(3), "N": lambda: nn.LayerNorm(3)}
    actor = nn.Sequential(*((makers | {"A": nn.Tanh, "D": nn.Dropout})[letter]() for letter in order))
    actor(torch.randn(8, 3) + 2)

    def save(path, content):
        torch.save(content, path, _use_new_zipfile_serialization=is_zip)
        return path

    path, report = run(tmp_path, actor.state_dict(), save=save)
    assert_plays(path, [SEEN], actor.eval()(torch.from_numpy(SEEN)).detach().numpy())
    assert not warnings(report)
    with pytest.raises(BridgeError, match=r"whole module.*Sequential"):
        run(tmp_path, actor, save=save)


@pytest.fixture(scope="module", params=[saving.save_torch, saving.save_old_torch])
def sample(request, tmp_path_factory):
    weights = with_modules(linear("n.0", 3, 2) | norm("n.1", 2) | linear("n.3", 2, 1), "n.2")
    return request.param(tmp_path_factory.mktemp("sample") / "a.pth", {"net": weights, "action_scale": np.ones(1)})


@given(st.data())
def test_a_mutated_state_dict_is_read_or_refused(sample, data):
    path = sample.with_name("mutated")
    if sample.read_bytes().startswith(b"PK"):
        members = saving.members_of(sample)
        saving.save_zip(path, members | {"archive/data.pkl": data.draw(mutated(members["archive/data.pkl"]))})
    else:
        path.write_bytes(data.draw(mutated(sample.read_bytes())))
    try:
        assert read_source(path, Spec.load({"checkpoint": {"activation": "relu"}})).model.outputs
    except BridgeError as error:
        assert 20 < len(str(error)) < 2000


def test_every_truncation_is_called_cut_short(sample, tmp_path):
    data = sample.read_bytes()
    for size in [*range(4, len(data), 23), len(data) - 1]:
        (tmp_path / "cut").write_bytes(data[:size])
        with pytest.raises(BridgeError, match="cut short"):
            read_source(tmp_path / "cut", Spec())


def test_a_dictionary_that_holds_itself_is_refused(tmp_path):
    loop = {}
    loop["a"] = loop["b"] = loop
    with pytest.raises(BridgeError, match="limit"):
        read_source(saving.save_zip(tmp_path / "a.pt", {"a/data.pkl": pickle.dumps(loop)}), Spec())
