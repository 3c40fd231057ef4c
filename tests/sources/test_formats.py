"""Files are told apart by content, and bad ones get a cause."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, Spec, limits
from mlagents_bridge.errors import LimitError
from mlagents_bridge.sources.reading import read_source
from tests.mutations import damaged
from tests.sources import saving, trainers
from tests.sources.test_gym_wrapper import linear_policy


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Each checkpoint, with its settings if it has any."""
    games, legs, jax = (tmp_path_factory.mktemp(name) for name in ("games", "legs", "jax"))
    weights, params, _ = trainers.rl_games(rnn={"name": "lstm", "units": 2, "layers": 1, "layer_norm": True})
    return [
        (trainers.save_rl_games(games, weights, {"params": params}), games / "config.yaml"),
        (trainers.save_rsl_rl(legs, *trainers.rsl_rl(rnn="gru")[:2]), legs / "params" / "agent.yaml"),
        (trainers.save_brax(jax / "p.pkl", *trainers.brax(keys=("state",))[:2], {}), None),
    ]


def mutated(data):
    return damaged(data) | st.integers(0, len(data)).map(lambda size: data[:size])


def read_or_refuse(path, changed, data):
    """Any other exception fails the test."""
    before = changed.read_bytes()
    changed.write_bytes(data)
    try:
        assert read_source(path, Spec()).model.outputs
    except BridgeError as error:
        assert 20 < len(str(error)) < 2000
    finally:
        changed.write_bytes(before)


@pytest.mark.parametrize("which", range(3))
@given(st.data())
def test_a_mutated_checkpoint_is_read_or_refused(samples, which, data):
    path = samples[which][0]
    read_or_refuse(path, path, data.draw(mutated(path.read_bytes())))


@pytest.mark.parametrize("which", range(2))
@given(st.data())
def test_a_mutated_pickle_in_a_sound_zip_is_read_or_refused(samples, which, data):
    path = samples[which][0]
    members = saving.members_of(path)
    members["archive/data.pkl"] = data.draw(mutated(members["archive/data.pkl"]))
    read_or_refuse(path, path, saving.save_zip(path.with_name("other"), members).read_bytes())


@pytest.mark.parametrize("which", range(2))
@given(st.data())
def test_mutated_settings_are_read_or_refused(samples, which, data):
    path, settings = samples[which]
    read_or_refuse(path, settings, data.draw(mutated(settings.read_bytes())))


@pytest.mark.parametrize("which", range(2))
@given(st.data())
def test_a_setting_of_any_type_is_read_or_refused(samples, which, data):
    path, settings = samples[which]
    lines = settings.read_text().splitlines()
    index = data.draw(st.sampled_from([i for i, line in enumerate(lines) if ": " in line]))
    value = data.draw(st.sampled_from(["", "[]", "[[1]]", "{a: b}", "-1", "0", ".nan", "1e999", "${.}", "${a}", "x"]))
    lines[index] = f"{lines[index].partition(':')[0]}: {value}"
    read_or_refuse(path, settings, "\n".join(lines).encode())


@pytest.mark.parametrize("which", range(3))
def test_every_truncation_is_refused(samples, which, tmp_path):
    data = samples[which][0].read_bytes()
    for size in range(4, len(data), 97):
        (tmp_path / "cut").write_bytes(data[:size])
        with pytest.raises(BridgeError, match="cut short"):
            read_source(tmp_path / "cut", Spec())


def test_a_damaged_list_of_members_is_called_damaged(samples, tmp_path):
    start, _, end = samples[0][0].read_bytes().rpartition(b"data.pkl")
    (tmp_path / "a.pth").write_bytes(start + b"dat_.pkl" + end)
    with pytest.raises(BridgeError, match="damaged"):
        read_source(tmp_path / "a.pth", Spec())


def test_a_password_is_named(samples, tmp_path):
    data = bytearray(samples[0][0].read_bytes())
    data[data.index(b"PK\x01\x02") + 8] |= 1
    (tmp_path / "a.pth").write_bytes(data)
    with pytest.raises(BridgeError, match="password"):
        read_source(tmp_path / "a.pth", Spec())


def test_the_suffix_does_not_decide(samples, tmp_path):
    (tmp_path / "policy.onnx").write_bytes(samples[2][0].read_bytes())
    (tmp_path / "model.zip").write_bytes(linear_policy({"obs": (2,)})[0].SerializeToString())
    assert read_source(tmp_path / "policy.onnx", Spec()).description == "Brax checkpoint"
    assert "opset" in read_source(tmp_path / "model.zip", Spec()).description


@pytest.mark.parametrize(
    ("save", "content", "cause"),
    [
        (saving.save_zip, {"policy.onnx": b""}, "unpack it first"),
        (saving.save_zip, {"model/data": b"", "model/policy.pth": b""}, "inside a folder"),
        (saving.save_zip, {"data": b"{}"}, "saving it was cut short"),
        (saving.save_torch, {"fc.weight": np.ones(2, "f4")}, r'"fc" \(unknown layer\)'),
        (saving.save_torch, {"scores": np.ones(2, "f4")}, "no layer's weights.*scores"),
        (saving.save_torch, {"actor": {}, "critic_target": {}}, "soft_actor_critic"),
        (saving.save_pickle, saving.instance("stable_baselines3.VecNormalize"), "Give the model's zip"),
        (saving.save_pickle, (1, 2), "as Brax saves them"),
        (saving.save_pickle, 0x1950A86A20F9469CFC6C, "cut short"),
    ],
)
def test_other_files_are_named(tmp_path, save, content, cause):
    with pytest.raises(BridgeError, match=cause):
        read_source(save(tmp_path / "file", content), Spec())


def test_other_objects_are_named():
    with pytest.raises(BridgeError, match='"dict" cannot be adapted'):
        read_source({}, Spec())


def test_no_code_from_a_file_runs(tmp_path):
    call = saving.called("os.mkdir", str(tmp_path / "ran"))
    content, settings, _ = trainers.rsl_rl()
    path = trainers.save_rsl_rl(tmp_path, content | {"infos": call}, settings)
    with (tmp_path / "params" / "agent.yaml").open("a") as file:
        file.write(f"hook: !!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']\n")
    read_source(path, Spec())
    read_source(trainers.save_brax(tmp_path / "p.pkl", *trainers.brax()[:2], call), Spec())
    assert not (tmp_path / "ran").exists()


def loaded_by(paths):
    script = "import sys; from mlagents_bridge import Spec; from mlagents_bridge.sources.reading import read_source\n"
    script += "for path in sys.argv[1:]: read_source(path, Spec())\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script, *map(str, paths)], text=True).split())


def test_these_checkpoints_need_no_training_library(samples):
    assert not loaded_by(path for path, _ in samples) & {"torch", "jax", "stable_baselines3", "gymnasium"}


def test_an_onnx_file_loads_no_other_reader(tmp_path):
    (tmp_path / "a.onnx").write_bytes(linear_policy({"obs": (2,)})[0].SerializeToString())
    loaded = {name.rpartition(".")[2] for name in loaded_by([tmp_path / "a.onnx"]) if "bridge.sources." in name}
    assert loaded == {"onnx_model", "reading", "source", "statistics_files"}


def test_a_zip_without_stable_baselines3_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(BridgeError, match=r'pip install "\.\[sb3\]"'):
        read_source(saving.save_zip(tmp_path / "model.zip", {"data": b"{}", "policy.pth": b""}), Spec())


@pytest.mark.parametrize("names", [("data", "policy.pth"), ("archive/data.pkl",)])
def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, names):
    monkeypatch.setattr(limits, "MODEL_BYTES", 100_000)
    path = saving.save_zip(tmp_path / "bomb", dict.fromkeys(names, bytes(200_000)), zipfile.ZIP_DEFLATED)
    with pytest.raises(LimitError, match="unpacked"):
        read_source(path, Spec())


@pytest.mark.parametrize(
    ("shape", "strides", "offset", "cause"),
    [((2**20, 2**20), (0, 0), 0, "limit"), ((5,), (1,), 0, "damaged"), ((2,), (1,), 3, "damaged")],
)
def test_a_tensor_cannot_outgrow_its_storage(tmp_path, shape, strides, offset, cause):
    content = {"model": saving.tensor("x", shape, strides, offset=offset)}
    with pytest.raises(BridgeError, match=cause):
        read_source(saving.save_torch(tmp_path / "a.pth", content, {"x": bytes(16)}), Spec())
