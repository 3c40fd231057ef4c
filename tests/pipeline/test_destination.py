import gzip
import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import onnx
import pytest

from mlagents_bridge import adapt
from mlagents_bridge.errors import OutputError
from mlagents_bridge.pipeline.destination import check_out
from tests.models import mlp, parse

EXPORTS = ("export", "export with Unity's names", "export with a stray end", "export as text")


def zipped():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("data", "{}")
    return data.getvalue()


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    path = tmp_path_factory.mktemp("kinds") / "ours.onnx"
    adapt(mlp(), path, "continuous")
    trained = onnx.load(path)
    trained.producer_name = "pytorch"
    named = parse("(float[N,2] obs_0) => (float[N,2] continuous_actions) { continuous_actions = Tanh(obs_0) }")
    return {
        "ours": path.read_bytes(),
        "trained": trained.SerializeToString(),
        "empty": b"",
        "cut short": path.read_bytes()[:300],
        "pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
        "export": mlp().SerializeToString(),
        "export with Unity's names": named.SerializeToString(),
        "export with a stray end": mlp().SerializeToString() + b"\r\n",
        "export as text": str(mlp()).encode(),
        "zip": zipped(),
        "pickle": pickle.dumps({"weight": [1.0]}),
        "gzip": gzip.compress(b"weights"),
        "safetensors": (8).to_bytes(8, "little") + b"{}      ",
    }


def files(folder, kinds, source, out, name="out.onnx"):
    (folder / "in.onnx").write_bytes(kinds[source])
    (folder / name).write_bytes(kinds[out])
    return folder / "in.onnx", folder / name


@pytest.mark.parametrize(
    ("source", "out"),
    [*(("export", out) for out in ("ours", "empty", "cut short", "pointer")), ("ours", "ours")],
)
def test_our_result_or_a_useless_file_is_replaced(tmp_path, kinds, source, out):
    source, out = files(tmp_path, kinds, source, out)
    adapt(source, out, "continuous")
    assert onnx.load(out).producer_name == "mlagents_bridge"


@pytest.mark.parametrize("source", ["ours", "trained", "export", "zip"])
@pytest.mark.parametrize("held", [*EXPORTS, "zip", "pickle", "gzip", "safetensors"])
def test_a_policy_is_never_replaced(tmp_path, kinds, source, held):
    given, out = files(tmp_path, kinds, source, held)
    with pytest.raises(OutputError, match=r"out\.onnx cannot be written") as refusal:
        check_out(out, given)
    assert ("swapped" in refusal.value.fix) == (source == "ours")


def test_a_swap_is_named_before_there_is_any_result(tmp_path, kinds):
    _, out = files(tmp_path, kinds, "export", "export")
    with pytest.raises(OutputError, match="does not exist, so IN and OUT may be swapped"):
        adapt(tmp_path / "Agent.onnx", out)


def test_a_model_that_ml_agents_trained_is_replaced_only_once_unity_has_imported_it(tmp_path, kinds):
    given, out = files(tmp_path, kinds, "export", "trained")
    with pytest.raises(OutputError, match="would be lost"):
        check_out(out, given)
    (tmp_path / "out.onnx.meta").touch()
    check_out(out, given)


def test_a_repaired_model_does_not_replace_the_one_that_it_came_from(tmp_path, kinds):
    given, out = files(tmp_path, kinds, "ours", "trained")
    (tmp_path / "out.onnx.meta").touch()
    with pytest.raises(OutputError, match="swapped"):
        check_out(out, given)


@pytest.mark.parametrize("held", ["pointer", "cut short", "export", "zip"])
def test_under_another_suffix_only_a_model_for_unity_is_replaced(tmp_path, kinds, held):
    given, out = files(tmp_path, kinds, "export", held, "out.bytes")
    with pytest.raises(OutputError, match=r"ends in \.onnx"):
        check_out(out, given)
    out.write_bytes(kinds["ours"])
    check_out(out, given)


def test_the_weights_of_out_are_not_loaded(tmp_path):
    onnx.save(
        parse("(float[N,2000] x) => (y) { y = MatMul(x, w) }", w=np.zeros((2000, 2000), "f4")), tmp_path / "a.onnx"
    )
    tracemalloc.start()
    with pytest.raises(OutputError, match="would be lost"):
        check_out(tmp_path / "a.onnx", mlp())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
