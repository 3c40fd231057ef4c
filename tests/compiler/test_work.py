"""The limits on total work. Each tiny file here would stall the tool or exhaust its memory if it were not refused."""

import gc
import json
import re
import subprocess
import sys

import onnx
import pytest

from mlagents_bridge import adapt, check, limits
from mlagents_bridge.errors import LimitError
from mlagents_bridge.graph.work import Work, node_work
from mlagents_bridge.verify import proof
from tests.compiler.harness import adapt_graph, assert_same, graph_of
from tests.compiler.test_limits import loop

CAPPED = """
import os, resource, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread reserves address space
resource.setrlimit(resource.RLIMIT_AS, (2 * 1024**3,) * 2)
from mlagents_bridge.cli import main
try:
    sys.exit(main(sys.argv[1:]))
finally:
    print(f"{time.process_time():.1f} s", file=sys.stderr)
"""
TOTAL = "y = ReduceMean(z)"
ROWS = "r = Tile(x, I(4000,1))  z0 = Gemm(r, W(6,4000))"  # 16 million values


def chain(count, link):
    """`link` makes z{j} from z{i}. The last is z."""
    return "  ".join(link.format(i=i, j=i + 1) for i in range(count)) + f"  z = Identity(z{count})"


def constants(side, count, link="z{j} = Add(z{i}, z0)"):
    start = f"z0 = ConstantOfShape<value=float[1] {{0.001}}>(I({side},{side}))"
    return f"{start}  {chain(count, link)}  m = ReduceMean(z)  y = Add(x, m)"


def branches(count):
    """All the branches are computed before the first is read."""
    made = "  ".join(f"b{i} = Mul(z0, f({i + 2}))" for i in range(count))
    return f"{ROWS}  {made}  z = Sum({', '.join(f'b{i}' for i in range(count))})  {TOTAL}"


SHOWN_BY_SHAPES = {
    "a Tile before a Tanh": (6, f"t = Tile(x, I(1,10666666))  z = Tanh(t)  {TOTAL}", "16,777,216 elements"),
    "a huge constant": (6, constants(8000, 40), "16,777,216 elements"),
    "a huge sensor": (60_000_000, "y = ReduceMean(x)", "60,000,000 values, which is past the limit of 8,388,608"),
    "an outer product": (8000, f"t = Transpose(x)  z = Mul(x, t)  {TOTAL}", "16,777,216 elements"),
    "many sums of constants": (6, constants(4000, 400), "computed values"),
    "many products of constants": (6, constants(4000, 40, "z{j} = MatMul(z{i}, z0)"), "multiplications"),
    "many Einsums": (6, constants(4000, 40, 'z{j} = Einsum<equation="ij,jk->ik">(z{i}, z0)'), "multiplications"),
    "many layers": (6, f"{ROWS}  {chain(400, 'z{j} = Tanh(z{i})')}  {TOTAL}", "computed values"),
    "many branches": (6, branches(5), "in use at once"),
    "a wide pool": (
        6,
        f"t = Tile(x, I(1,1e6))  p = Reshape(t, I(1,1,2000,3000))  z = MaxPool<kernel_shape=[999,999]>(p)  {TOTAL}",
        "multiplications",
    ),
}
FRESH_CONSTANTS = "c0 = ConstantOfShape(I(1,6e6))  r = Range(f(0), f(6e6), f(1))  z0 = Tile(x, I(1,1e6))  " + chain(
    8, "c{j} = Add(c{i}, r)  z{j} = Max(z{i}, c{j})"
)
SHOWN_BY_TRACING = {
    "a long loop": (6, f"{ROWS}  {loop(1, 'i(4000)', 'z0', 'z')}  {TOTAL}", "all the trips of this loop"),
    "an outer product after a loop": (
        8000,
        f"{loop(1, 'i(2)', 'x', 'l')}  t = Transpose(l)  z = Mul(l, t)  {TOTAL}",
        "16,777,216 elements",
    ),
    "layers after a loop": (
        6,
        f"{loop(1, 'i(2)', 'x', 'l')}  {ROWS.replace('(x,', '(l,')}  {chain(400, 'z{j} = Tanh(z{i})')}  {TOTAL}",
        "computed values",
    ),
    "fewer sums of constants": (6, constants(4000, 40), "so few weights"),
    "fewer layers": (6, f"{ROWS}  {chain(10, 'z{j} = Tanh(z{i})')}  {TOTAL}", "so few weights"),
    "a long TopK": (1_000_000, f"z, n = TopK(x, I(1000))  {TOTAL}", "computed values"),
    "many computed weights": (6, f"{FRESH_CONSTANTS}  {TOTAL}", "weights and indices"),
}
CASES = SHOWN_BY_SHAPES | SHOWN_BY_TRACING


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("command", ["adapt", "inspect"])
@pytest.mark.parametrize("name", CASES)
def test_too_much_work_is_refused_under_a_memory_cap(name, command, tmp_path):
    """`pytest -m slow -s` prints the processor time of each refusal."""
    size, body, reason = CASES[name]
    onnx.save(graph_of((1, size), body), tmp_path / "in.onnx")
    words = ["in.onnx", "out.onnx", "--spec", "continuous.yaml"] if command == "adapt" else [command, "in.onnx"]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *words, "--json"], capture_output=True, text=True, check=False, cwd=tmp_path
    )
    print(f"{name}, {command}: {done.stderr}")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"]) == (1, "over-limit")
    assert reason in finding["message"] and finding["place"] and finding["fix"]
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("name", SHOWN_BY_SHAPES)
def test_check_still_reports_on_a_model_that_adapt_refuses(name):
    size, body, _ = CASES[name]
    assert "not-adapted" in {finding.code for finding in check(graph_of((1, size), body)).findings}


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "result", "multiplications"),
    [
        ("Gemm", {}, [(2, 3), (3, 5)], (2, 5), 30),
        ("Gemm", {"transA": 1}, [(3, 2), (3, 5)], (2, 5), 30),
        ("MatMul", {}, [(7, 2, 3), (3, 5)], (7, 2, 5), 210),
        ("Einsum", {"equation": "...ij, jk -> ...ik"}, [(7, 2, 3), (3, 5)], (7, 2, 5), 210),
        ("Attention", {}, [(1, 2, 3, 4), (1, 2, 5, 4), (1, 2, 5, 4)], (1, 2, 3, 4), 240),
        ("Conv", {}, [(1, 4, 5, 5), (6, 2, 3, 3)], (1, 6, 3, 3), 972),
        ("ConvTranspose", {}, [(1, 4, 5, 5), (4, 6, 2, 2)], (1, 6, 10, 10), 2400),
        ("LSTM", {}, [(5, 1, 3), (1, 8, 3), (1, 8, 2)], (5, 1, 1, 2), 200),
        ("MaxPool", {"kernel_shape": [2, 3]}, [(1, 1, 4, 6)], (1, 1, 2, 2), 24),
        ("MaxPool", {"kernel_shape": "damaged"}, [], (4,), 0),
        ("Tanh", {}, [(2, 3)], (2, 3), 0),
    ],
)
def test_the_multiplications_of_a_node(op, attributes, inputs, result, multiplications):
    assert node_work(op, attributes, inputs, [result]).multiplications == multiplications


def test_work_at_a_limit_passes_and_one_more_does_not():
    most = Work(limits.COMPUTED_VALUES, limits.MULTIPLICATIONS).checked()
    for more, what in ((Work(1, 0), "1,073,741,825 computed values"), (Work(0, 1), "68,719,476,737 multiplications")):
        with pytest.raises(LimitError, match=what):
            most.plus(more).checked()


def test_a_huge_output_that_is_not_played_does_no_harm(tmp_path):
    model = graph_of((1, 6), "y = Tanh(x)  picture = Tile(x, I(8000,1000))")
    model.graph.output.append(onnx.helper.make_tensor_value_info("picture", 1, None))
    assert_same(model, tmp_path / "out.onnx")


def test_a_tensor_may_be_as_large_as_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LAYER_ELEMENTS", 100)
    assert_same(graph_of((1, 6), "w = Transpose(W(50,6))  y = MatMul(x, w)"), tmp_path / "out.onnx")
    with pytest.raises(LimitError, match=re.escape('Tile, node "y": a tensor of shape [50, 6]')):
        adapt_graph(graph_of((1, 6), "y = Tile(x, I(50,1))"), tmp_path / "out.onnx")


def test_more_weights_allow_more_work(tmp_path, monkeypatch):
    """Both policies compute 1,200 values and a few more."""
    monkeypatch.setattr(limits, "COMPUTED_VALUES", 8000)
    monkeypatch.setattr(limits, "WEIGHTS_PER_EIGHTH", 3600)
    with pytest.raises(LimitError, match="past the limit of 1,000 for a policy with so few weights"):
        adapt_graph(graph_of((1, 6), f"t = Tile(x, I(1,100))  z = Tanh(t)  {TOTAL}"), tmp_path / "out.onnx")
    assert_same(graph_of((1, 6), f"t = Gemm(x, W(6,600))  z = Tanh(t)  {TOTAL}"), tmp_path / "out.onnx")


def test_the_result_keeps_to_the_limits_too(tmp_path, monkeypatch):
    """CumSum needs no multiplication in the source, and becomes a Gemm."""
    monkeypatch.setattr(limits, "MULTIPLICATIONS", 35)
    with pytest.raises(LimitError, match="as it is written for Unity: in all, one decision needs 36 multiplications"):
        adapt_graph(graph_of((1, 6), "y = CumSum(x, i(1))"), tmp_path / "out.onnx")


@pytest.mark.parametrize(("limit", "most"), [("MULTIPLICATIONS", 600), ("PROOF_VALUES", 7000)])
def test_all_the_decisions_of_the_proof_count(limit, most, tmp_path, monkeypatch):
    spec = {"agent": {"sensors": [[1]]}, "actions": {"continuous": {}}}
    spec["inputs"] = {"x": {"from": "obs_0", "then": [{"history": 120}]}}
    monkeypatch.setattr(limits, limit, most)
    monkeypatch.setattr(limits, "WEIGHTS_PER_EIGHTH", 1)
    with pytest.raises(LimitError, match=r"its 48 decisions need .* fewer frames"):
        adapt(graph_of((1, 120), "y = Gemm(x, W(120,4))"), tmp_path / "out.onnx", spec)


def test_millions_of_actions_are_refused_before_the_proof_stores_them(tmp_path):
    with pytest.raises(LimitError, match=r"32 decisions need 153,600,384 stored values.* fewer actions"):
        adapt_graph(graph_of((1, 6), "y = Tile(x, I(1,100000))"), tmp_path / "out.onnx")


def test_agents_that_are_played_in_groups_give_the_same_proof(tmp_path, monkeypatch):
    model, spec = graph_of((1, 6), "y = Gemm(x, W(6,4))"), {"actions": {"continuous": {}}}
    together, batches, play = adapt(model, tmp_path / "out.onnx", spec), [], proof.ResultPlayer.play
    monkeypatch.setattr(proof, "_GROUP_VALUES", 1)
    monkeypatch.setattr(proof.ResultPlayer, "play", lambda self, x, m: batches.append(x.agents) or play(self, x, m))
    assert adapt(model, tmp_path / "out.onnx", spec).to_dict() == together.to_dict()
    assert batches == [4] * 8 + [1]


def test_adapt_leaves_the_garbage_collector_as_it_was_even_after_a_refusal(tmp_path):
    before = gc.get_threshold()
    with pytest.raises(LimitError):
        adapt_graph(graph_of((1, 6), "y = Tile(x, I(8000,1000))"), tmp_path / "out.onnx")
    assert gc.get_threshold() == before
