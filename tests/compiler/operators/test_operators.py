import re

import onnx
import pytest

from mlagents_bridge.compiler.operators.registry import OPERATORS
from tests.compiler.harness import assert_same, graph_of
from tests.compiler.operators.rows import RANDOM, ROWS


def operators_in(body):
    return re.findall(r"= ([A-Z]\w+)[<(]", body)


@pytest.mark.parametrize("row", ROWS, ids=["-".join(operators_in(row[1])[-2:]) for row in ROWS])
def test_operator_matches_onnxruntime(row, tmp_path):
    if len(row) > 2 and row[2] > onnx.defs.onnx_opset_version():
        pytest.skip("this onnx is older than the operator")
    assert_same(graph_of(*row), tmp_path / "out.onnx")


def test_every_operator_has_a_row():
    tested = {op for row in ROWS for op in operators_in(row[1])}
    assert set(OPERATORS) - tested - RANDOM == set()


def test_all_versions_of_an_operator_are_in_one_family():
    homes = {name: {version.function.__module__ for version in versions} for name, versions in OPERATORS.items()}
    assert [name for name, modules in homes.items() if len(modules) > 1] == []
