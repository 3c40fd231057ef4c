"""A tiny file that asks for too much is refused under a 2 GiB memory cap, before the work is done."""

import re
import subprocess
import sys

import onnx
import pytest

from mlagents_bridge.compiler.core import CoreBuilder
from mlagents_bridge.errors import LimitError
from tests.compiler.harness import adapt_graph, graph_of

ADAPTER = """
import os, resource, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread reserves address space
resource.setrlimit(resource.RLIMIT_AS, (2 * 1024**3,) * 2)
from mlagents_bridge import adapt
from mlagents_bridge.errors import LimitError
spec = {"agent": {"sensors": [[6]]}, "inputs": {"x": "obs_0"}, "actions": {"continuous": {"from": "out"}}}
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        adapt(path, path + ".out.onnx", spec)
        print("accepted")
    except LimitError as error:
        print(f"{time.process_time() - start:.2f} s: {error}")
"""
ELEMENTS, TRIPS, NODES = "(67,108,864|16,777,216) elements", "4,096", "100,000 nodes"
IMAGE = "p = Reshape(x, I(1,1,2,3))"
LONG = "a = Reshape(x, I(1,6))  w = Tile(a, I(1,10000))"


def loop(level, trips, source, result, inner=None, collects=False):
    """A `for` loop from `source` to `result`. `inner` makes g{level} from h{level}."""
    n, c, d, h, g, o = (f"{name}{level}" for name in "ncdhgo")
    outputs = f"bool {d}, float {g}" + (f", float {o}" if collects else "")
    nodes = f"{d} = Identity({c})  {inner or f'{g} = Tanh({h})'}"
    ports = f"(int64 {n}, bool {c}, float {h}) => ({outputs})"
    return f"{result} = Loop({trips}, , {source}) <body = trip {ports} {{ {nodes} }}>"


def nested(depth, trips):
    body = None
    for level in range(depth, 1, -1):
        body = loop(level, f"i({trips})", f"h{level - 1}", f"g{level - 1}", body)
    return loop(1, f"i({trips})", "x", "y", body)


def counting(level, source, result, inner):
    """A `while` loop that counts to 4,000."""
    n, c, d, h, g = (f"{name}{level}" for name in "ncdhg")
    ports = f"(int64 {n}, bool {c}, float {h}) => (bool {d}, float {g})"
    return f"{result} = Loop(i(1e9), , {source}) <body = trip {ports} {{ {d} = Less({n}, i(4000))  {inner} }}>"


def lstm(steps):
    return f"s = Expand(x, I({steps},1,6))  a, y = LSTM<hidden_size=2>(s, W(1,8,6), W(1,8,2))"


CASES = {
    "ConstantOfShape": ("k = ConstantOfShape(I(100000,100000,6))  y = Add(x, k)", ELEMENTS),
    "Expand": ("y = Expand(x, I(1e9,6))", ELEMENTS),
    "Tile": ("y = Tile(x, I(1e5,1e5))", ELEMENTS),
    "Range": ("r = Range(f(0), f(1e12), f(1))  y = Add(x, r)", ELEMENTS),
    "Pad": ("y = Pad(x, I(0,0,1e5,1e5))", ELEMENTS),
    "OneHot": ("n = ArgMax(x)  y = OneHot(n, i(1e9), F(0,1))", ELEMENTS),
    "outer product": (f"{LONG}  t = Transpose(w)  y = Mul(w, t)", ELEMENTS),
    "MatMul": (f"{LONG}  t = Transpose(w)  y = MatMul(t, w)", ELEMENTS),
    "CumSum": (f"{LONG}  y = CumSum(w, i(1))", ELEMENTS),
    "Gather": (f"{LONG}  n = ConstantOfShape<value=int64[1] {{0}}>(I(1e4))  y = Gather(w, n)", ELEMENTS),
    "Resize": (f"{IMAGE}  y = Resize(p, , F(1,1,1e5,1e5))", ELEMENTS),
    "Conv": (f"{IMAGE}  y = Conv<pads=[99999,99999,0,0]>(p, W(1,1,2,2))", ELEMENTS),
    "ConvTranspose": (f"{IMAGE}  y = ConvTranspose<strides=[99999,99999]>(p, W(1,1,2,2))", ELEMENTS),
    "MaxPool": (
        f"{IMAGE}  y = MaxPool<kernel_shape=[99999,99998], pads=[99997,99997,0,0]>(p)",
        "[0-9,]+ for a policy with so few weights",
    ),
    "DFT": ("u = Unsqueeze(x, I(2))  y = DFT(u, i(1e9))", ELEMENTS),
    "an operator left to onnxruntime": ("w = HannWindow(i(1e9))  y = Mul(x, w)", ELEMENTS),
    "doubling": (loop(1, "i(23)", "x", "y", "g1 = Concat<axis=0>(h1, h1)"), ELEMENTS),
    "collecting": (loop(1, "i(4000)", "x", "l, y", "g1 = Identity(h1)  o1 = Tile(h1, I(1,5e3))", True), ELEMENTS),
    "Loop": (loop(1, "i(1e9)", "x", "y"), TRIPS),
    "LSTM": (lstm(5000), TRIPS),
    "two nested Loops": (nested(2, 4000), NODES),
    "twenty nested Loops": (nested(20, 2), NODES),
    "nested while loops": (counting(1, "x", "y", counting(2, "h1", "g1", "g2 = Tanh(h2)")), NODES),
    "LSTM in a Loop": (loop(1, "i(100)", "x", "y", lstm(4000).replace("y =", "g1 =")), NODES),
    "TopK": (f"{LONG}  y, n = TopK(w, I(50000))", NODES),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_past_each_limit_a_policy_is_refused(tmp_path):
    """`pytest -m slow -s` prints the processor time of each refusal."""
    paths = [tmp_path / f"{name}.onnx" for name in CASES]
    for path, (body, _) in zip(paths, CASES.values(), strict=True):
        onnx.save(graph_of((1, 6), body), path)
    done = subprocess.run([sys.executable, "-c", ADAPTER, *paths], capture_output=True, text=True, check=False)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    for (name, (_, limit)), message in zip(CASES.items(), done.stdout.splitlines(), strict=True):
        assert re.search(f"past the limit of {limit}", message) and ', node "' in message, name


def test_running_out_of_memory_names_the_node(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(CoreBuilder, "softmax", exhausted)
    with pytest.raises(LimitError, match=r'Softmax, node "y".*memory') as refusal:
        adapt_graph(graph_of((1, 6), "y = Softmax(x)"), tmp_path / "out.onnx")
    assert (refusal.value.place, refusal.value.fix) == ('Softmax, node "y"', "Make this layer smaller.")
