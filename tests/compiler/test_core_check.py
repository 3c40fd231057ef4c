"""Barracuda drops a Reshape that looks like a move of the channel axis. The check knows it; the compiler avoids it."""

import itertools

import pytest

from tests.compiler.harness import assert_same, graph_of
from tests.verify.test_result import SENSORS, around, flat, said


@pytest.mark.parametrize(
    ("body", "size", "complaint"),
    [
        ("a = Reshape(obs_0, im1_1_4_1) t = Conv(a, w1x1x1x1, w1)", 4, "look like a Transpose"),
        ("a = Reshape(obs_1, im1_6_2_5) t = Tanh(a)", 60, "look like a Transpose"),
        ("a = Reshape(obs_1, im1_5_6_2) t = Tanh(a)", 60, "look like a Transpose"),
        ("a = Reshape(obs_0, im1_1_1_4) t = Tanh(a)", 4, "only a Conv"),
        ("a = Reshape(obs_0, im1_1_1_4) t = Conv(a, w1x1x1x1, w1)", 4, None),
        ("a = Reshape(obs_0, im1_2_2_1) t = Tanh(a)", 4, None),
        ("a = Reshape(obs_1, im1_5_2_6) t = Tanh(a)", 60, None),
    ],
)
def test_the_check_rejects_such_a_reshape(body, size, complaint):
    found = said(around(body + flat(size)), SENSORS)
    assert complaint in found if complaint else found == ""


SHAPES = [(old, new) for old in ((2, 3, 4), (4, 5, 1), (6, 1, 1)) for new in sorted(set(itertools.permutations(old)))]


@pytest.mark.parametrize(("old", "new"), SHAPES)
def test_the_compiler_makes_none(old, new, tmp_path):
    body = f"""r = Reshape(x, I(1,{",".join(map(str, new))}))  c = Conv(r, W({new[0]},{new[0]},1,1))
        t = Tanh(r)  a = Add(c, t)  p = MaxPool<kernel_shape=[1,1], strides=[2,2]>(t)
        u = Flatten(a)  v = Flatten(p)  y = Concat<axis=1>(u, v)"""
    assert_same(graph_of((1, *old), body), tmp_path / "out.onnx")
