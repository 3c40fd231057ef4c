"""Past each limit, reading a file is refused under a 2 GiB memory cap, however small the file that asks for it."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from mlagents_bridge import limits
from tests.graph.small_models import doubling_functions, move_out, nested_ifs, policy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")

READER = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread reserves address space
resource.setrlimit(resource.RLIMIT_AS, (2 * 1024**3,) * 2)
from pathlib import Path
from mlagents_bridge.errors import LimitError
from mlagents_bridge.graph.loading import read_model
from mlagents_bridge.files.pickles import read_pickle
from mlagents_bridge.spec.loader import load_spec
readers = {".onnx": read_model, ".yaml": load_spec, ".pkl": lambda path: read_pickle(path.read_bytes(), path.name)}
for path in map(Path, sys.argv[1:]):
    try:
        readers[path.suffix](path)
        print("accepted")
    except LimitError as error:
        print(error)
"""


def field(number, payload):
    """A protobuf field, with its length padded to five bytes."""
    length = bytes((len(payload) >> 7 * i) & 0x7F | (0x80 if i < 4 else 0) for i in range(5))
    return bytes([number << 3 | 2]) + length + payload


def with_graph(payload):
    return policy().SerializeToString() + field(7, payload)


def shared_side_data(folder):
    model = policy()
    for index in range(2000):
        tensor = model.graph.initializer.add(name=f"w{index}", data_type=onnx.TensorProto.FLOAT, dims=[2**19])
        move_out(tensor, "shared.data", length=2**21)
    (folder / "shared.data").write_bytes(bytes(2**21))
    return model.SerializeToString()


def repeated_constant():
    model = doubling_functions(13)
    big = numpy_helper.from_array(np.zeros(2**18, np.float32))
    model.functions[0].node.append(helper.make_node("Constant", [], ["big"], value=big))
    return model.SerializeToString()


def sparse_giant():
    model = policy()
    parts = (numpy_helper.from_array(np.zeros(1, dtype), "sparse") for dtype in (np.float32, np.int64))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2**31]))
    return model.SerializeToString()


def aliases(first, levels):
    return f"a0: &a0 {first}\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(levels))


def write_cases(folder):
    """Each file, with words from the refusal that it should get."""
    cases = {
        "size.onnx": (b"", "the limit is 1,024 MiB"),
        "side data.onnx": (shared_side_data(folder), "with its side files takes"),
        "nodes.onnx": (with_graph(b"\x0a\0" * 20_000_000), "100,000 nodes"),
        "few bytes of nodes.onnx": (with_graph(b"\x0a\0" * (limits.NODES + 1)), "100,000 nodes"),
        "attributes.onnx": (with_graph(field(1, b"\x2a\0" * 20_000_000)), "names, sizes and attributes"),
        "integers.onnx": (with_graph(field(5, field(7, bytes(limits.TENSOR_ELEMENTS + 1)))), "one by one"),
        "subgraphs.onnx": (nested_ifs(100).SerializeToString(), "nested"),
        "calls.onnx": (doubling_functions(30).SerializeToString(), "100,000 nodes"),
        "constants.onnx": (repeated_constant(), "when written out"),
        "sparse.onnx": (sparse_giant(), "sparse"),
        "size.yaml": (b"", "4 MiB"),
        "values.yaml": (b"[" + b"1," * limits.SPEC_VALUES + b"1]", "250,000 values"),
        "aliases.yaml": (aliases("1", 12).encode(), "1,000,000 values"),
        "long text.yaml": (aliases("1" * 10**6, 4).encode(), "1,000,000 values"),
        "nesting.yaml": (b"[" * 10**6, "nested"),
        "steps.pkl": (b"\x8f" * (limits.PICKLE_STEPS * 20), "steps"),
    }
    for name, (data, _) in cases.items():
        with (folder / name).open("wb") as file:
            file.write(data)
            if not data:
                file.truncate(3 * 1024**3)  # a hole, which takes no room on the disk
    return {folder / name: words for name, (_, words) in cases.items()}


@pytest.mark.slow
def test_past_each_limit_a_file_is_refused(tmp_path):
    cases = write_cases(tmp_path)
    done = subprocess.run([sys.executable, "-c", READER, *cases], capture_output=True, text=True, check=False)
    for path in cases:
        path.unlink()
    assert done.returncode == 0, done.stderr
    for (path, words), message in zip(cases.items(), done.stdout.splitlines(), strict=True):
        assert message.startswith(path.name) and words in message
