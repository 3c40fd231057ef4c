"""docs/spec.md and docs/limits.md say what the code does."""

import re
from pathlib import Path

import pytest

from mlagents_bridge import limits
from mlagents_bridge.spec.loader import parse_spec
from mlagents_bridge.spec.model import KINDS, Spec
from mlagents_bridge.spec.paths import shipped_specs
from mlagents_bridge.spec.steps import SIMPLE_STEPS
from tests.spec.saved_statistics import JOINTS, statistics

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "spec.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", REFERENCE, re.S)


@pytest.mark.parametrize("example", blocks("yaml"), ids=lambda text: text.split(":")[0])
def test_each_yaml_example_loads(tmp_path, example):
    (tmp_path / "vecnormalize.pkl").write_bytes(JOINTS)
    assert parse_spec(example, folder=tmp_path) != Spec()


def test_each_step_in_the_tables_loads(tmp_path):
    (tmp_path / "vecnormalize.pkl").write_bytes(statistics())
    steps = re.findall(r"(?m)^\| `(.*?)` \|", REFERENCE.split("## Steps")[1].split("\n## ")[0])
    spec = parse_spec(f"inputs: {{x: {{from: obs_0, then: [{', '.join(steps)}]}}}}", folder=tmp_path)
    assert len(spec.inputs["x"].then) == len(steps) > len(SIMPLE_STEPS)


def test_the_python_example_runs():
    (example,) = blocks("python")
    exec(example, names := {})
    assert names["spec"].continuous.then[0].high == (1, 5)


def test_every_key_and_word_is_in_the_reference():
    frozen = (Path(__file__).parent / "fixtures" / "version_1.yaml").read_text()
    keys = set(re.findall(r"(\w+):(?:\s|$)", re.sub("#.*", "", frozen))) - {"007", "entities", "joined"}
    words = {*keys, *KINDS, *SIMPLE_STEPS, *shipped_specs()}
    assert [word for word in words if not re.search(rf"\b{word}[`:]", REFERENCE)] == []


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        ("An ONNX file with its external weight files", limits.MODEL_BYTES),
        ("Nodes", limits.NODES),
        ("Iterations", limits.LOOP_TRIPS),
        ("Values in all sensors", limits.OBSERVED_VALUES),
        ("Elements of one node's result", limits.LAYER_ELEMENTS),
        ("Values that all nodes compute", limits.COMPUTED_VALUES),
        ("Multiplications", limits.MULTIPLICATIONS),
        ("Computed values that are in use", limits.HELD_VALUES),
        ("Weights and indices", limits.ADDED_VALUES),
        ("Elements of a table", limits.TENSOR_ELEMENTS),
        ("Observations and inputs", limits.PROOF_VALUES),
        ("Levels of nesting", limits.NESTING),
        ("Names, sizes", limits.MODEL_FIELDS),
        ("Integers", limits.TENSOR_ELEMENTS),
        ("Functions", limits.INLINED_BYTES),
        ("Elements of all sparse", limits.TENSOR_ELEMENTS // 2),
        ("Instructions", limits.PICKLE_STEPS),
        ("The file", limits.SPEC_BYTES),
        ("Values written", limits.WRITTEN_VALUES),
        ("Values after aliases", limits.SPEC_VALUES),
    ],
)
def test_the_stated_limit_is_the_real_one(row, limit):
    found = re.search(rf"\| {row}[^|]*\| ([0-9,]+)( MiB)? \|", (DOCS / "limits.md").read_text(encoding="utf-8"))
    assert int(found[1].replace(",", "")) * (1024**2 if found[2] else 1) == limit
