"""Every line that a refusal prints works when it is pasted, and so does every alternative of `inspect`."""

import re

import onnx
import pytest
import yaml

from mlagents_bridge import adapt
from mlagents_bridge.pipeline.inspecting import inspect
from mlagents_bridge.pipeline.options import read_options
from tests.inference.policies import agent, graph, head, inferred, offered, pasted, policy

CLIPPED = {"actions": {"continuous": {"then": [{"clip": [-1, 1]}]}}}
CELL = "a = MatMul(obs, W(6,4))  b = MatMul(s, W(4,4))  c = Add(a, b)  new = Tanh(c)  act = MatMul(new, W(4,3))"
HYBRID = policy("a[N,2] s[2] x[N,3]", head("a", 2) + head("x", 3) + "s = Identity(F(0.5, 0.3))")
QUESTIONS = {
    "four numbers": (policy("a[N,4]", head("a", 4)), {}),
    "two heads": (policy("a[N,2] b[N,2]", head("a", 2) + head("b", 2)), {}),
    "two heads, clipped": (policy("a[N,2] b[N,2]", head("a", 2) + head("b", 2)), CLIPPED),
    "table": (policy("a[N,2,3]", head("x", 6) + "a = Reshape(x, I(-1, 2, 3))"), {}),
    "flattened": (policy("a[N,4]", head("a", 4)), agent(branches=[2, 2])),
    "spread": (HYBRID, {**agent([[6]], 2, [3]), "actions": {"sample": True}}),
    "cell": (graph("obs[N,6] s[N,4]", "act[N,3] new[N,4]", CELL), agent(continuous=3)),
    "cell, with a feed": (
        graph("obs[N,6] s[N,4]", "act[N,3] new[N,4]", CELL),
        {**agent(continuous=3), "inputs": {"obs": {"from": "obs_0", "then": [{"scale": 2}]}}},
    ),
    "added input": (policy("a[N,2]", head("x", 2) + "y = Add(x, e)  a = Tanh(y)", "e[N,2]"), {}),
    "added to scores": (policy("a[N,3]", head("x", 3) + "a = Add(x, k)", "k[N,3]"), agent([[6]], 0, [3])),
    "image": (graph("image[N,5,5,3]", "a[N,3]", "f = Flatten(image)  y = MatMul(f, W(75,3))  a = Tanh(y)"), {}),
}
questions = pytest.mark.parametrize(("model", "spec"), QUESTIONS.values(), ids=QUESTIONS)


@questions
def test_each_line_of_a_refusal_adapts_and_they_all_differ(model, spec, tmp_path):
    lines, results = offered(model, spec), set()
    for line in lines:
        adapt(model, tmp_path / "out.onnx", pasted(spec, line))
        results.add(repr(inferred(model, pasted(spec, line))))
    assert len(results) == len(lines) > 1


def test_a_line_keeps_what_the_spec_had_in_its_section():
    model, spec = QUESTIONS["two heads, clipped"]
    assert all("clip: [-1, 1]" in line for line in offered(model, spec))
    assert all("sample: true" in line and "discrete" in line for line in offered(*QUESTIONS["spread"]))
    assert "scale: 2" in offered(*QUESTIONS["cell, with a feed"])[-1]


def alternatives(text):
    """The text with each alternative in turn uncommented."""
    for block in re.finditer(r"^# If .*:\n((?:# (?:actions|inputs|memory): .*\n?)+)", text, re.M):
        yield text[: block.start(1)] + re.sub(r"^# ", "", block[1], flags=re.M) + text[block.end(1) :]


@questions
def test_each_alternative_of_inspect_adapts_when_uncommented(model, spec, tmp_path):
    onnx.save(model, tmp_path / "in.onnx")
    text = inspect(tmp_path / "in.onnx", read_options(spec))
    saved = tmp_path / "spec.yaml"
    for edited, line in zip(alternatives(text), offered(model, spec), strict=True):
        saved.write_text(edited)
        adapt(model, tmp_path / "out.onnx", saved)
        assert inferred(model, yaml.safe_load(edited)) == inferred(model, pasted(spec, line))
