import numpy as np
import pytest
from onnx import helper, numpy_helper

from mlagents_bridge.errors import ModelError
from mlagents_bridge.graph.loading import read_model, side_files
from tests.graph.small_models import WEIGHTS, move_out, nested_ifs, save, save_split
from tests.links import symlink


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path.resolve() / "model"


def weights_of(path):
    return read_model(path).constants()["weight"]


@pytest.mark.parametrize("entries", [{}, {"offset": None, "length": None}])
def test_a_side_file_is_loaded_and_listed(folder, entries):
    path = save_split(folder, **entries)
    assert np.array_equal(weights_of(path), WEIGHTS)
    assert side_files(path) == (folder / "policy.onnx.data",)


@pytest.mark.parametrize("location", ["data/w.bin", "data\\w.bin", "./data/w.bin"])
def test_a_side_file_may_be_in_a_subfolder(folder, location):
    path = save_split(folder, location, offset=3)
    (folder / "data").mkdir()
    (folder / "data" / "w.bin").write_bytes(b"pad" + WEIGHTS.tobytes())
    assert np.array_equal(weights_of(path), WEIGHTS)


def test_tensors_in_subgraphs_and_attributes_are_loaded(folder):
    model = nested_ifs(1)
    branch = model.graph.node[0].attribute[0].g
    branch.initializer.append(numpy_helper.from_array(WEIGHTS, "inner"))
    branch.node.append(helper.make_node("Constant", [], ["held"], value=numpy_helper.from_array(-WEIGHTS)))
    (folder / "a").write_bytes(move_out(branch.initializer[0], "a"))
    (folder / "b").write_bytes(move_out(branch.node[1].attribute[0].t, "b"))
    path = save(model, folder / "policy.onnx")
    read = read_model(path).proto.graph.node[0].attribute[0].g
    assert np.array_equal(numpy_helper.to_array(read.initializer[0]), WEIGHTS)
    assert np.array_equal(numpy_helper.to_array(read.node[1].attribute[0].t), -WEIGHTS)
    assert set(side_files(path)) == {folder / "a", folder / "b"}


def test_a_missing_side_file_is_named(folder):
    path = save_split(folder)
    (folder / "policy.onnx.data").unlink()
    with pytest.raises(ModelError, match=r'"policy\.onnx\.data", which is missing from its folder\. Copy'):
        read_model(path)


def test_a_renamed_side_file_is_pointed_out_but_not_used(folder):
    path = save_split(folder).rename(folder / "ball.onnx")
    (folder / "policy.onnx.data").rename(folder / "ball.onnx.data")
    with pytest.raises(ModelError, match=r'renamed to "ball\.onnx\.data"'):
        read_model(path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "cut short"), (bytes(63), "cut short"), (b"version https://git-lfs.github.com/spec/v1\n" * 3, "Git LFS")],
)
def test_a_side_file_without_the_weights_is_refused(folder, data, cause):
    path = save_split(folder)
    (folder / "policy.onnx.data").write_bytes(data)
    with pytest.raises(ModelError, match=cause):
        read_model(path)


@pytest.mark.parametrize("entries", [{"offset": -1}, {"offset": "x"}, {"length": 8}, {"location": ""}])
def test_a_damaged_record_is_refused(folder, entries):
    with pytest.raises(ModelError, match=r'"weight".* is damaged'):
        read_model(save_split(folder, **entries))


@pytest.mark.parametrize(
    "location", ["../other.bin", "..\\other.bin", "{outside}", "C:\\other.bin", "link", "up/other.bin"]
)
def test_nothing_is_read_from_outside_the_folder(folder, location):
    outside = folder.parent / "other.bin"
    outside.write_bytes(WEIGHTS.tobytes())
    symlink(outside, folder / "link")
    symlink(folder.parent, folder / "up")
    path = save_split(folder, location.format(outside=outside))
    with pytest.raises(ModelError, match="outside the model's folder"):
        read_model(path)
    assert side_files(path) == ()


def test_a_download_cache_that_links_both_files_is_read(folder):
    save_split(folder)
    snapshot = folder.parent / "snapshot"
    snapshot.mkdir()
    for blob, name in (("1", "policy.onnx"), ("2", "policy.onnx.data")):
        symlink((folder / name).rename(folder / blob), snapshot / name)
    assert np.array_equal(weights_of(snapshot / "policy.onnx"), WEIGHTS)
