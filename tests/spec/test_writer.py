import math

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from mlagents_bridge.spec.loader import load_spec, parse_spec
from mlagents_bridge.spec.model import Continuous, Discrete, Feed, Selection, Spec
from mlagents_bridge.spec.steps import Clip, History, Normalize, Reorder, Scale, Simple
from mlagents_bridge.spec.writer import describe_step, flow, spec_to_dict

AWKWARD = ["007", "1e-3", "on", "null", "~", "<<", "*a", "!a", "a: b", "a #b", "x[0:2]", "x[:]", "'", '"', " ", "\\"]
AWKWARD += ["a\nb: c", "\x1b[2J", "é\xa0\u2028😀", 'file: "a\\b"', "config", ".inf", "nan", "-", "?", "%"]
AWKWARD += ["1e3", "Inf", "word " * 40]
NAMES = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), min_size=1, max_size=3).map("".join)


def check_name(name):
    spec = Spec(
        inputs={name: Feed((Selection("obs_0"),))},
        memory={f"{name}2": Selection(name, 1, 3)},
        continuous=Continuous((Selection(name),), std=Selection(name)),
    )
    text = flow(spec)
    assert text.isascii() and text.isprintable()
    assert parse_spec(text) == load_spec(spec_to_dict(spec)) == load_spec(yaml.safe_load(text)) == spec
    assert parse_spec(f"memory:\n  {flow(name)}: {flow(Selection(name))}").memory == {name: Selection(name)}


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_name_stays_text(name):
    check_name(name)


@given(NAMES)
def test_any_name_stays_text(name):
    check_name(name)


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_is_not_taken_for_a_windows_path(name):
    spec = Spec(memory={"file": Selection(name)})
    assert parse_spec(flow(spec)) == spec


@given(st.floats(-1e38, 1e38))
@example(1e-8)
@example(1e20)
def test_a_number_is_written_exactly_and_for_any_yaml_reader(number):
    assert yaml.safe_load(flow(number)) == number
    assert parse_spec(f"inputs: {{x: {flow(Feed(constant=(number,)))}}}").inputs["x"].constant == (number,)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Feed((Selection("obs_0"),)), "obs_0"),
        (Feed((Selection("obs_0", 0, 3),), (Scale((255.0,)),)), "{from: 'obs_0[0:3]', then: [{scale: 255}]}"),
        (Feed((Feed((Selection("obs_0"),)), Feed(constant=(0.0,)))), "{from: [{from: obs_0}, {constant: 0}]}"),
        (Clip((-math.inf,), (1.0, 2.0)), "{clip: [-.inf, [1, 2]]}"),
        (Reorder((0,)), "{reorder: [0]}"),
        (Discrete((Selection("53"),), "logits"), "{from: '53', kind: logits}"),
        (Continuous(), "{}"),
        (((3, 84, 84), (8,)), "[[3, 84, 84], [8]]"),
    ],
)
def test_parts_are_written_as_a_person_would(value, text):
    assert flow(value) == text


@pytest.mark.parametrize(
    ("step", "text"),
    [
        (Clip((-1.0,), (1.0,)), "clip to -1..1"),
        (Normalize((0.5,) * 100, (1.0, 2.0), 10), "normalize (mean [0.5, 0.5, ... 100 values], std [1, 2], clip 10)"),
        (History(4), "history of 4 frames"),
        (Simple("tanh"), "tanh"),
    ],
)
def test_a_step_is_described_briefly(step, text):
    assert describe_step(step) == text
