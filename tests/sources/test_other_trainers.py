"""The files of trainers that have no reader are named, and other files are left to their readers."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, Spec, adapt
from mlagents_bridge.cli import main
from mlagents_bridge.sources.reading import read_source
from tests.models import run
from tests.mutations import damaged
from tests.sources import saving
from tests.sources.test_gym_wrapper import linear_policy

PAGE = "docs/frameworks/other-trainers.md"


def linear(**shapes):
    """A state dict. Each keyword is a layer's name, with __ for a dot."""
    rng, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        for part, size in (("weight", shape), ("bias", shape[0])):
            weights[f"{name.replace('__', '.')}.{part}"] = rng.normal(size=size).astype("f4")
    return weights


def save_cleanrl_dqn(path):
    return saving.save_torch(path, linear(network__0=(5, 8), network__2=(3, 5)))


def save_stable_baselines_2(path):
    """Returns the weights, which have the names and the order that PPO2 gives them."""
    layers = linear(pi_fc0=(5, 8), vf_fc0=(5, 8), vf=(1, 5), pi=(2, 5))
    params = {f"model/{name.partition('.')[0]}/{name.partition('.')[2][0]}:0": each.T for name, each in layers.items()}
    np.savez(arrays := io.BytesIO(), **params, **{"model/pi/logstd:0": np.zeros((1, 2), "f4")})
    saving.save_zip(path, {"data": b"{}", "parameters": arrays.getvalue(), "parameter_list": json.dumps(list(params))})
    return layers


def pickled(content):
    return b"\x80\x03" + saving.instructions(content) + b"."


def hdf5(size):
    return (b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08".ljust(40, b"\0") + size.to_bytes(8, "little")).ljust(size, b"\0")


PPO = linear(mlp_extractor__policy_net__0=(5, 8), mlp_extractor__value_net__0=(5, 8), action_net=(2, 5))
FACTORY = {"train_step": 1, "env_steps": 1, "best_performance": 0.0, "model": linear(critic_linear=(1, 4))}
SAVED_MODEL = b"\x08\x01\x12\xc8\x01\n" + bytes(199)
CASES = {  # what is given, and what the message calls it
    "module": "RLlib",
    "module/class_and_ctor_args.pkl": "RLlib",
    "module/state.pkl": "RLlib",
    "weights.pkl": "RLlib",
    "trial": "RLlib",
    "trial/checkpoint_000003": "RLlib",
    "trial/checkpoint_000003/algorithm_state.pkl": "RLlib",
    "exported.pt": "RLlib",
    "factory": "Sample Factory",
    "factory/checkpoint_p0": "Sample Factory",
    "factory/checkpoint_p0/best.pth": "Sample Factory",
    "keras.zip": "a Keras model",
    "keras": "a Keras model",
    "model.weights.h5": "HDF5.*Keras.*load_weights",
    "tensorflow": "SavedModel.*tf2onnx",
    "tensorflow/saved_model.pb": "SavedModel.*tf2onnx",
    "sbx.zip": "SBX",
    "sb2.zip": "Stable-Baselines 2",
    "sb2.pkl": r"Stable-Baselines 2.*model\.save",
    "unpacked": "unpacked.*zipfile",
    "unpacked/policy.pth": "unpacked.*zipfile",
    "ppo.pth": r"Stable-Baselines3.*layers: \[mlp_extractor.policy_net, action_net\], activation: tanh",
    "cnn.pth": "Stable-Baselines3.*create the model as in training",
    "policy.save": r"Stable-Baselines3.*MlpPolicy\.load",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    files = {
        "module/class_and_ctor_args.pkl": pickled({"class": saving.named("ray.rllib.core.RLModule")}),
        "module/state.pkl": pickled({}),
        "weights.pkl": pickle.dumps(linear(pi__net__mlp__0=(4, 8))),
        "trial/checkpoint_000003/rllib_checkpoint.json": b"{}",
        "trial/checkpoint_000003/algorithm_state.pkl": pickled({"algorithm_class": saving.named("ray.rllib.ppo.PPO")}),
        "factory/config.json": b"{}",
        "keras/config.json": b"{}",
        "keras/model.weights.h5": hdf5(200),
        "model.weights.h5": hdf5(200),
        "tensorflow/saved_model.pb": SAVED_MODEL,
        "sb2.pkl": pickled(({"policy": saving.named("stable_baselines.common.policies.MlpPolicy")}, {})),
        "unpacked/data": b"{}",
    }
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    torch_files = {
        "exported.pt": saving.instance("ray.rllib.models.torch.fcnet.FullyConnectedNetwork"),
        "factory/checkpoint_p0/best.pth": FACTORY,
        "factory/checkpoint_p0/checkpoint_1.pth": FACTORY,
        "unpacked/policy.pth": PPO,
        "ppo.pth": PPO,
        "cnn.pth": PPO | linear(features_extractor__linear__0=(8, 8)),
        "policy.save": {"state_dict": PPO, "data": {"observation_space": None}},
    }
    for name, content in torch_files.items():
        saving.save_torch(folder / name, content)
    saving.save_zip(folder / "keras.zip", {"metadata.json": b"{}", "config.json": b"{}", "model.weights.h5": b""})
    saving.save_zip(folder / "sbx.zip", {"data": json.dumps({"actor": {":type:": "<class 'sbx.ppo.policies.Actor'>"}})})
    save_stable_baselines_2(folder / "sb2.zip")
    return folder


@pytest.mark.parametrize("name", CASES)
def test_the_trainer_is_named(folder, name):
    with pytest.raises(BridgeError, match=f"^{Path(name).name} .*{CASES[name]}.*{PAGE}") as refusal:
        read_source(folder / name, Spec())
    assert refusal.value.code == "bad-model"


def test_the_current_folder_has_a_name(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder / "module")
    assert main([".", "out.onnx"]) == 1
    assert "module was saved by RLlib" in capsys.readouterr().err
    assert not Path("out.onnx").exists()


FILES = [name for name in CASES if "." in name]


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_called_cut(folder, name, tmp_path):
    (tmp_path / "cut").write_bytes((folder / name).read_bytes()[:-3])
    with pytest.raises(BridgeError, match="cut short"):
        read_source(tmp_path / "cut", Spec())


@given(st.sampled_from(FILES), st.data())
def test_a_mutated_file_is_refused(folder, name, data):
    (folder / "mutated").write_bytes(data.draw(damaged((folder / name).read_bytes())))
    with pytest.raises(BridgeError):
        read_source(folder / "mutated", Spec())


def test_an_onnx_file_of_the_first_version_is_no_saved_model(tmp_path):
    model = linear_policy({"obs": (2,)})[0]
    model.ir_version, model.producer_name = 1, "pytorch"
    (tmp_path / "a.pb").write_bytes(model.SerializeToString())
    assert read_source(tmp_path / "a.pb", Spec()).description.startswith("pytorch")


def test_the_page_takes_the_actor_out_of_a_stable_baselines_2_zip(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    page = (Path(__file__).parents[2] / PAGE).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    weights = save_stable_baselines_2(tmp_path / "model.zip")
    exec(page.partition("### Stable-Baselines 2")[2].split("```")[1].removeprefix("python"), {})
    adapt("actor.pth", "out.onnx", {"checkpoint": {"activation": "tanh"}, "agent": {"continuous": 2}})
    x = np.linspace(-1, 1, 8, dtype="f4")
    expected = (
        weights["pi.weight"] @ np.tanh(weights["pi_fc0.weight"] @ x + weights["pi_fc0.bias"]) + weights["pi.bias"]
    )
    assert run("out.onnx", obs_0=[x])["continuous_actions"][0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("algorithm", ["PPO", "SAC", "TD3", "DQN"])
def test_the_ways_out_for_a_policy_pth_work(algorithm, tmp_path, monkeypatch):
    sb3 = pytest.importorskip("stable_baselines3")
    from gymnasium import spaces

    from tests.sources.environments import environment, make

    is_discrete = algorithm == "DQN"
    env = environment(spaces.Box(-9, 9, (8,)), spaces.Discrete(3) if is_discrete else spaces.Box(-2, 4, (2,)))
    model = make(getattr(sb3, algorithm), env)
    monkeypatch.chdir(tmp_path)
    model.save("saved.zip")
    with zipfile.ZipFile("saved.zip") as archive:
        archive.extractall()
    with pytest.raises(BridgeError) as refusal:
        adapt(".", "out.onnx")
    zipfile.main(refusal.value.fix.split("`")[1].removeprefix("python -m zipfile").split())
    adapt("model.zip", "zip.onnx")

    Path("data").unlink()
    with pytest.raises(BridgeError) as refusal:
        adapt("policy.pth", "out.onnx")
    steps = [{"clip": [-2, 4]}] if algorithm == "PPO" else ["tanh", {"rescale": [-2, 4]}]
    actions = {"discrete": {"kind": "q_values"}} if is_discrete else {"continuous": {"then": steps}}
    adapt("policy.pth", "weights.onnx", yaml.safe_load(refusal.value.fix.split("`")[1]) | {"actions": actions})

    x = np.random.default_rng(0).normal(0, 3, (20, 8)).astype("f4")
    feeds = {"obs_0": x} | ({"action_masks": np.ones((20, 3))} if is_discrete else {})
    for path in ("zip.onnx", "weights.onnx"):
        acted = run(path, **feeds)["discrete_actions" if is_discrete else "continuous_actions"]
        assert acted.ravel() == pytest.approx(model.predict(x, deterministic=True)[0].ravel(), abs=1e-4)
