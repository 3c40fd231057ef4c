import gzip
import os
import pickle

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from mlagents_bridge import limits
from mlagents_bridge.errors import BridgeError, LimitError, ModelError
from mlagents_bridge.graph.loading import nan_weights, prepare, read_model, read_proto, side_files
from mlagents_bridge.graph.runtime import Session
from tests.graph.small_models import WEIGHTS, function, nested_ifs, parsed, policy, save, save_split
from tests.mutations import damaged

GOOD = policy().SerializeToString()
LARGE = np.ones((600, 600), np.float32)


@pytest.mark.parametrize("weights", [WEIGHTS, LARGE], ids=["small", "large"])
def test_a_good_file_is_read(tmp_path, weights):
    model = read_model(save(policy(weights), tmp_path / "polïcy one.json"))  # onnx.load would go by the suffix
    assert [port.name for port in model.inputs] == ["obs"]
    assert np.array_equal(model.constants()["weight"], weights)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.onnx", b"", "is empty"),
        ("a.onnx", GOOD[: len(GOOD) // 2], "cut short"),
        ("a.onnx", policy(LARGE).SerializeToString()[:-5000], "cut short"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        ("a.onnx", b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        ("a.nn", b"\x10\0\0\0\0\0\0\0\1\0\0\0", "Barracuda"),
        ("a.onnx", b"\x10\0\0\0\0\0\0\0\1\0\0\0", "Barracuda"),
        ("a.sentis", b"\x90\x03\0\0\x14\0\0\0", "Sentis"),
        ("a.onnx.data", WEIGHTS.tobytes(), r'side file .* Give "a\.onnx"'),
        ("a.onnx.meta", b"fileFormatVersion: 2\n", r"without \.meta"),
        ("a.onnx", b"PK\x03\x04rest", "zip archive"),
        ("a.onnx", gzip.compress(GOOD), "gzip"),
        ("a.onnx", pickle.dumps({}), "pickle"),
        ("a.yaml", b"actions:\n  continuous: {}\n", "text file"),
        ("a.onnx", bytes(500), "another kind of file"),
        ("a.onnx", GOOD + bytes(9), "damaged"),
        ("a.onnx", GOOD.replace(b"\n", b"\r\n"), "damaged"),
        ("a.onnx", GOOD.replace(b"weight", b"weig\xff\xfe"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_itself_and_its_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ModelError, match=f"^{name}.*{cause}"):
        read_model(tmp_path / name)


def test_a_file_cut_at_any_byte_is_called_cut_short(tmp_path):
    for length in range(1, len(GOOD)):
        (tmp_path / "a.onnx").write_bytes(GOOD[:length])
        with pytest.raises(ModelError, match="cut short"):
            read_model(tmp_path / "a.onnx")


@pytest.mark.parametrize("ending", [b"\0rest", b"\x0crest"], ids=["zero tag", "end of a group"])
def test_a_file_that_protobuf_3_reads_only_in_part_is_refused_without_a_warning(tmp_path, recwarn, ending):
    (tmp_path / "a.onnx").write_bytes(GOOD + ending)
    with pytest.raises(ModelError, match="damaged"):
        read_model(tmp_path / "a.onnx")
    assert not recwarn.list


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(ModelError, match="does not exist"):
        read_model(tmp_path / "missing.onnx")
    with pytest.raises(ModelError, match="is a folder"):
        read_model(tmp_path)
    assert side_files(tmp_path) == side_files(tmp_path / "missing.onnx") == ()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "a.onnx")
    with pytest.raises(ModelError, match="pipe"):
        read_model(tmp_path / "a.onnx")


def test_a_remark_in_another_encoding_does_no_harm(tmp_path):
    model = policy()
    model.doc_string = model.graph.node[0].name = "caf?"
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString().replace(b"caf?", b"caf\xe9"))
    assert read_model(tmp_path / "a.onnx").proto.graph.node[0].name == r"caf\xe9"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dims": [8, 3], "raw_data": bytes(64)}, "does not match its shape"),
        ({"dims": [8, 2], "float_data": [1]}, "does not match its shape"),
        ({"dims": [2**40]}, "does not match its shape"),
        ({"dims": [3], "raw_data": bytes(2), "data_type": TensorProto.BFLOAT16}, "does not match its shape"),
        ({"dims": [-1, 2], "raw_data": bytes(64)}, "impossible shape"),
        ({"dims": [0, 2**62, 2**62]}, "impossible shape"),
        ({"dims": [1], "raw_data": bytes(4), "data_type": 99}, "element type 99"),
    ],
)
def test_a_tensor_must_hold_what_it_declares(changes, cause):
    model = policy()
    model.graph.initializer[0].CopyFrom(TensorProto(**{"name": "weight", "data_type": TensorProto.FLOAT, **changes}))
    with pytest.raises(ModelError, match=f'"weight".*{cause}'):
        prepare(model, "a.onnx")


def test_a_model_whose_side_file_was_not_loaded_is_refused(tmp_path):
    with pytest.raises(ModelError, match="was not loaded"):
        prepare(read_proto(save_split(tmp_path), side_files=False), "the model")


def test_two_weights_of_one_name_are_refused():
    model = policy(LARGE)
    model.graph.initializer.append(numpy_helper.from_array(-LARGE, "weight"))
    with pytest.raises(ModelError, match='"weight" twice'):
        prepare(model, "a.onnx")


def sparse_policy(indices, dims=(8, 2)):
    model = policy()
    values = numpy_helper.from_array(np.array([3, 4], np.float32), "weight")
    model.graph.ClearField("initializer")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices, np.int64)), dims)
    )
    return model


@pytest.mark.parametrize("indices", [[1, 14], [[0, 1], [7, 0]]])
def test_sparse_weights_are_written_out(indices):
    expected = np.zeros((8, 2))
    expected[0, 1], expected[7, 0] = 3, 4
    model = sparse_policy(indices)
    model.graph.node.append(helper.make_node("Constant", [], ["c"], sparse_value=model.graph.sparse_initializer[0]))
    ready = prepare(model, "a.onnx")
    assert np.array_equal(ready.constants()["weight"], expected)
    assert np.array_equal(numpy_helper.to_array(ready.proto.graph.node[-1].attribute[0].t), expected)


@pytest.mark.parametrize("indices", [[1, 16], [-1, 2], [1], [[0, 2], [1, 1]]])
def test_sparse_indices_must_fit(indices):
    with pytest.raises(ModelError, match='sparse tensor "weight"'):
        prepare(sparse_policy(indices), "a.onnx")


def test_a_huge_sparse_tensor_is_refused():
    with pytest.raises(LimitError, match="sparse"):
        prepare(sparse_policy([0, 1], dims=(2**20, 2**20)), "a.onnx")


def test_the_long_spelling_of_the_default_domain_is_shortened_in_a_copy():
    model = policy()
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    before = model.SerializeToString()
    ready = prepare(model, "a.onnx").proto
    assert ready.opset_import[0].domain == ready.graph.node[0].domain == ""
    assert model.SerializeToString() == before


def test_nan_weights_are_named_but_infinities_and_lone_scalars_are_not():
    model = policy(LARGE * np.nan)
    arrays = {"bias": [0, np.nan], "mask": [-np.inf, np.inf], "filler": np.nan}
    model.graph.initializer.extend(numpy_helper.from_array(np.float16(v), name) for name, v in arrays.items())
    model.graph.node.append(helper.make_node("Constant", [], ["held"], value=model.graph.initializer[1]))
    assert nan_weights(prepare(model, "a.onnx")) == ["weight", "bias", "held"]
    assert nan_weights(prepare(policy(LARGE * np.inf), "a.onnx")) == []


def test_nesting_is_allowed_up_to_the_limit(tmp_path):
    model = read_model(save(nested_ifs(limits.NESTING), tmp_path / "a.onnx"))
    assert model.proto.graph.node[0].op_type == "If"
    for depth in (limits.NESTING + 1, 100):
        with pytest.raises(LimitError, match="nested more than"):
            read_model(save(nested_ifs(depth), tmp_path / "a.onnx"))
        with pytest.raises(LimitError, match="nested more than"):
            prepare(nested_ifs(depth), "a.onnx")


def test_nodes_are_sorted_however_long_the_chain():
    model = parsed("g (float[1] t0) => (float[1] t3001) { }")
    model.graph.node.extend(helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(3001)))
    nodes = prepare(model, "a.onnx").proto.graph.node
    assert [node.input[0] for node in nodes] == [f"t{i}" for i in range(3001)]


@pytest.mark.parametrize(("written", "expected"), [("abcy", "abcy"), ("bacy", "abcy"), ("ycba", "caby")])
def test_nodes_keep_their_order_as_far_as_they_can(written, expected):
    nodes = {"a": "a = Neg(x)", "b": "b = Neg(a)", "c": "c = Abs(x)", "y": "y = Add(b, c)"}
    model = parsed(f"g (float[1] x) => (float[1] y) {{ {' '.join(nodes[name] for name in written)} }}")
    assert "".join(node.output[0] for node in prepare(model, "a.onnx").proto.graph.node) == expected


def test_sorting_sees_what_a_subgraph_takes_from_outside():
    model = parsed("""g (bool c, float[1] x) => (float[1] y) {
        y = If(c) <then_branch = a () => (float[1] q) { q = Neg(p) p = Abs(late) },
                   else_branch = b () => (float[1] r) { r = Neg(x) }>
        late = Exp(x) }""")
    ready = prepare(model, "a.onnx")
    onnx.checker.check_model(ready.proto)
    assert Session(ready).run({"c": np.array(True), "x": np.zeros(1, np.float32)})["y"] == -1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Abs(a) a = Neg(b) b = Neg(a)", 'Neg node "a" depends on its own result'),
        ("y = Add(x, y)", "cycle"),
        ("y = Add(x, ghost)", 'Add node "y" needs the tensor "ghost"'),
        ("z = Neg(x)", 'an output needs the tensor "y"'),
        ("y = Neg(x) y = Abs(x)", '"y" twice'),
    ],
)
def test_a_graph_that_cannot_run_is_refused(body, cause):
    with pytest.raises(ModelError, match=cause):
        prepare(parsed(f"g (float[1] x) => (float[1] y) {{ {body} }}"), "a.onnx")


@pytest.mark.parametrize("idle", ["is_continuous_control", "action_output_shape", "value"])
def test_an_output_that_nothing_makes_is_left_out(idle):
    model = prepare(parsed(f"g (float[1] x) => (float[1] {idle}, float[1] y) {{ y = Neg(x) }}"), "a.onnx")
    assert [port.name for port in model.outputs] == ["y"]


def test_an_output_that_nothing_makes_is_refused_if_it_may_be_the_memory():
    proto = parsed("g (float[1,2] x, float[1,2] h) => (float[1,2] y, float[1,2] next) { y = Add(x, h) }")
    with pytest.raises(ModelError, match='an output needs the tensor "next"'):
        prepare(proto, "a.onnx")


@pytest.mark.parametrize(("lost", "body"), [("action", ""), ("discrete_actions", ""), ("y", "renamed = Tanh(x)")])
def test_an_output_that_nothing_makes_is_refused_if_it_may_be_the_action(lost, body):
    with pytest.raises(ModelError, match=f'an output needs the tensor "{lost}"'):
        prepare(parsed(f"g (float[1] x) => (float[1] {lost}, float[1] value) {{ value = Neg(x) {body} }}"), "a.onnx")


def rich_model():
    model = parsed(
        """g (bool c, float[N, 8] x) => (float[N, 2] y) {
            h = MatMul(x, weight)
            k = Constant <value = int64[2] {1, 2}> ()
            y = If(c) <then_branch = a () => (q) { q = local.F <slope = 0.5> (h) },
                       else_branch = b () => (r) { r = Neg(h) }> }"""
        + function("F <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }", opset=16)
    )
    model.graph.sparse_initializer.extend(sparse_policy([1, 14]).graph.sparse_initializer)
    return model.SerializeToString()


@given(data=st.one_of(damaged(GOOD), damaged(rich_model())))
def test_a_mutated_file_gives_a_usable_model_or_a_refusal(tmp_path, data):
    (tmp_path / "a.onnx").write_bytes(data)
    side_files(tmp_path / "a.onnx")
    try:
        model = read_model(tmp_path / "a.onnx")
    except BridgeError as error:
        assert str(error).isprintable()
    else:
        names = [port.name for port in model.inputs + model.outputs] + list(model.constants()) + nan_weights(model)
        assert all(isinstance(name, str) for name in names)


@pytest.mark.parametrize(("ending", "names"), [("Where(c, x, wide)", []), ("Add(x, wide)", ["k"])])
def test_a_nan_that_a_where_falls_back_on_is_no_weight(ending, names):
    text = f"g (float[2] x, bool[2] c) => (float[2] y) {{ s = Shape(x) wide = Expand(k, s) y = {ending} }}"
    model = parsed(text, '"": 15')
    model.graph.initializer.append(numpy_helper.from_array(np.float32([np.nan]), "k"))
    assert nan_weights(prepare(model, "a.onnx")) == names


def test_onnxruntime_prints_no_warning(capfd):
    resize = 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, roi, scales)'
    model = parsed(
        f"g (float[1,1,2,2] x, float[8] roi, float[4] scales) => (float[1,1,h,w] y) {{ {resize} }}", '"": 13'
    )
    assert Session(prepare(model, "a.onnx")).outputs == ["y"]
    assert capfd.readouterr() == ("", "")


def test_an_output_that_is_an_input_does_not_share_its_memory():
    model = parsed("g (float[2] x) => (float[2] y, float[2] x) { y = Neg(x) }", '"": 13')
    fed = np.float32([1, 2])
    result = Session(prepare(model, "a.onnx")).run({"x": fed})["x"]
    fed[:] = 0
    assert result.tolist() == [1, 2]
