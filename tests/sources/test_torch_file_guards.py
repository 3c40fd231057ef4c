"""A TorchScript or .pt2 file that is damaged, or holds more than arithmetic, is refused and none of it runs."""

import io
import json
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from mlagents_bridge import BridgeError, Spec, limits  # noqa: E402
from mlagents_bridge.sources.reading import read_source  # noqa: E402
from tests.mutations import damaged  # noqa: E402
from tests.sources import saving  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
CODE, GRAPH = "p/code/__torch__/torch/nn/modules/linear.py", "p/models/model.json"
MODULE = """class Linear(Module):
  __parameters__ = ["weight", "bias", ]
  __buffers__ = []
  weight : Tensor
  bias : Tensor
  training : bool
  _is_full_backward_hook : Optional[bool]
  def forward(self: __torch__.torch.nn.modules.linear.Linear, x: Tensor) -> Tensor:
    LINES
    return torch.linear(x, self.weight, self.bias)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The members of a small file of each kind."""
    folder, layer = tmp_path_factory.mktemp("torch"), torch.nn.Linear(3, 2)
    torch.export.save(torch.export.export(layer, (torch.ones(1, 3),)), folder / "p.pt2")
    torch.jit.trace(layer, torch.ones(1, 3)).save(folder / "p.pt")
    script = {name: data for name, data in saving.members_of(folder / "p.pt").items() if "/code/" not in name}
    start = b"\x80\x02c__torch__.torch.nn.modules.linear\n"  # without the number that torch adds to a second Linear
    script["p/data.pkl"] = start + script["p/data.pkl"].partition(b"\n")[2]
    script[CODE] = MODULE.replace("LINES", "pass").encode()
    return {"pt": script, "pt2": saving.members_of(folder / "p.pt2"), "folder": folder}


def read(files, kind, changes):
    return read_source(saving.save_zip(files["folder"] / "changed", files[kind] | changes), Spec())


def refusal(files, kind, changes):
    with pytest.raises(BridgeError) as caught:
        read(files, kind, changes)
    return caught.value


class Creates:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("kind", ["pt", "pt2"])
def test_the_unchanged_files_are_read(files, kind):
    assert read(files, kind, {}).model.inputs[0].shape == (1, 3)


@pytest.mark.parametrize(
    "lines",
    [
        "torch.save(x, PATH)",
        "x.save(PATH)",
        "ops.aten.save(x, PATH)",
        "_0 = torch.from_file(PATH, True, 4)",
        "_0 = x.save\n    _0(x, PATH)",
        "int = x.save\n    int(PATH)",
        "_0 = torch\n    _0.add(x, x)",
        '_0 = getattr(x, "save")(PATH)',
        "__torch__ = x\n    __torch__.save(PATH)",
        "_0 = fork(x.save, PATH)",
        "_0 = ops.prim.PythonOp(x)",
        "_0 = __torch__.torch.classes.profiler._RecordFunction()",
        "return x\n  def other(self: Tensor, x: Tensor=torch.from_file(PATH, True, 4)) -> Tensor:",
        'return x\n  def other(self: Tensor, x: int=getattr(__torch__.torch, "classes").a.B()) -> Tensor:',
        "return x\n  def __setstate__(self: __torch__.torch.nn.modules.linear.Linear, x: Tensor) -> Tensor:",
    ],
)
def test_code_beyond_arithmetic_never_reaches_torch(files, tmp_path, monkeypatch, lines):
    monkeypatch.setattr(torch.jit, "load", lambda *_, **__: pytest.fail("it was loaded"))
    code = MODULE.replace("LINES", lines.replace("PATH", json.dumps(str(tmp_path / "made"))))
    assert refusal(files, "pt", {CODE: code.encode()}).code == "unsafe-file"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lines", ["pass # a comment", "_0 = 'text'", '_0 = """text"""', '_0 = r"text"', "pass\r"])
def test_text_that_torch_does_not_write_is_refused(files, lines):
    assert "damaged" in str(refusal(files, "pt", {CODE: MODULE.replace("LINES", lines).encode()}))


@pytest.mark.parametrize(
    ("kind", "member"),
    [
        ("pt", "p/data.pkl"),
        ("pt", "p/constants.pkl"),
        ("pt2", "p/data/sample_inputs/model.pt"),
        ("pt2", "p/data/weights/model.pt"),
        ("pt2", "p/data/constants/model.pt"),
    ],
)
def test_a_pickled_function_is_refused(files, tmp_path, kind, member):
    data = pickle.dumps(Creates(tmp_path / "made"), 2)
    if kind == "pt2":
        torch.save((Creates(tmp_path / "made"),), file := io.BytesIO())
        data = file.getvalue()
    error = refusal(files, kind, {member: data})
    assert error.code == "unsafe-file" and "open" in str(error) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("member", "old", "new"),
    [
        (GRAPH, b"torch.ops.aten.linear.default", b"torch.save"),
        (GRAPH, b"torch.ops.aten.linear.default", b"torch.ops.aten.from_file.default"),
        (GRAPH, b"torch.ops.aten.linear.default", b"_operator.attrgetter"),
        ("p/data/weights/model_weights_config.json", b'"use_pickle": false', b'"use_pickle": true'),
        ("p/data/aotinductor/model/model.so", b"", b"machine code"),
    ],
)
def test_a_pt2_file_with_more_than_arithmetic_is_refused(files, member, old, new):
    assert refusal(files, "pt2", {member: files["pt2"].get(member, b"").replace(old, new)}).code == "unsafe-file"


def test_guards_and_shape_expressions_are_never_evaluated(files, tmp_path):
    graph, code = json.loads(files["pt2"][GRAPH]), f"open({str(tmp_path / 'made')!r}, 'w')"
    graph["guards_code"] = [code]
    graph["graph_module"]["graph"]["tensor_values"]["input"]["sizes"][0] = {"as_expr": {"expr_str": code, "hint": None}}
    assert read(files, "pt2", {GRAPH: json.dumps(graph).encode()}).model.outputs
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "lines", ["while True:\n      pass", "x = torch.slice(torch.expand(x, [100000000, 3]), 0, 0, 1)"]
)
def test_endless_or_huge_work_is_refused(files, monkeypatch, lines):
    monkeypatch.setattr(limits, "NODES", 1000)
    assert refusal(files, "pt", {CODE: MODULE.replace("LINES", lines).encode()}).code == "over-limit"


@pytest.mark.parametrize(("kind", "member"), [("pt", "p/data/0"), ("pt2", "p/data/weights/weight_0")])
def test_a_weight_that_is_cut_short_is_called_damaged(files, kind, member):
    assert "cut short" in str(refusal(files, kind, {member: files[kind][member][:8]}))


@pytest.mark.parametrize("kind", ["pt", "pt2"])
def test_without_torch_the_extra_is_named(files, monkeypatch, kind):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert 'pip install ".[torch]"' in str(refusal(files, kind, {}))


@pytest.mark.parametrize(
    ("kind", "member"),
    [("pt", CODE), ("pt", "p/data.pkl"), ("pt2", GRAPH), ("pt2", "p/data/weights/model_weights_config.json")],
)
@given(st.data())
def test_a_mutated_member_is_read_or_refused(files, kind, member, data):
    pieces = data.draw(st.sampled_from([None, [b"0", b"1", b"7", b"-1", b"x"]]))
    try:
        assert read(files, kind, {member: data.draw(damaged(files[kind][member], pieces))}).model.outputs
    except BridgeError as error:
        assert 20 < len(str(error)) < 2000
