import copy
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import Spec
from mlagents_bridge.errors import BridgeError, LimitError, SpecError
from mlagents_bridge.spec.loader import load_spec, parse_spec
from mlagents_bridge.spec.model import Continuous, Discrete, Feed, Selection
from mlagents_bridge.spec.steps import Scale
from mlagents_bridge.spec.writer import flow
from tests.mutations import damaged

FULL = (Path(__file__).parent / "fixtures" / "version_1.yaml").read_text().split("---\n")[0]
FULL = FULL.replace("{file: vecnormalize.pkl, key: joints}", "{std: 1}")


def steps(text):
    return f"inputs: {{x: {{from: obs_0, then: [{text}]}}}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("actoins: {}", 'Did you mean "actions"'),
        ("actions: {continous: {}}", 'Did you mean "continuous"'),
        ("actions: {sample:true}", "a colon and a space"),
        ("{version: 2, novelty: 1}", "Update mlagents_bridge"),
        ("target: 1.0", "not a target"),
        ("- a list", "must be keys with values"),
        ("agent: {sensors: [3, 84, 84]}", r"\[\[3, 84, 84\]\] for one sensor"),
        ("agent: {sensors: [[1, 2, 3, 4]]}", "channels, height, width"),
        ("agent: {sensors: [[0]]}", "1 or more"),
        ("agent: {continuous: 1.5}", "whole number"),
        ("agent: {continuous: true}", "whole number"),
        ("inputs: {x: obs0}", 'Did you mean "obs_0"'),
        ("inputs: {x: obs_01}", "not something that Unity gives"),
        ("inputs: {x: 0}", "{constant: 0}"),
        ("inputs: {x: }", "must be a source"),
        ("inputs: {x: []}", "at least one source"),
        ("inputs: {x: 'obs_0[3]'}", r"obs_0\[3:4\]"),
        ("inputs: {x: 'obs_0[-1:]'}", "negative"),
        ("inputs: {x: 'obs_0[3:3]'}", "takes no values"),
        ("inputs: {x: {from: obs_0, constant: 1}}", "either from or constant"),
        ("inputs: {x: {constant: .nan}}", "NaN"),
        ("{inputs: {h: obs_0}, memory: {h: h_out}}", "both here and under inputs"),
        ("episode_start: previous_action", "one value of a sensor"),
        (steps("tahn"), 'Did you mean "tanh"'),
        (steps("scale"), "needs a setting"),
        (steps("{tanh: 2}"), "takes no settings"),
        (steps("{scale: 2, offset: 1}"), "order is unclear"),
        (steps("{scale: 0,5}"), "decimals with a point"),
        (steps("{scale: 1/255}"), "must be a number"),
        (steps("{scale: 1e39}"), "finite"),
        (steps("{scale: []}"), "list of numbers"),
        (steps("{clip: 1}"), r"\[low, high\]"),
        (steps("{clip: [1, -1]}"), "crossed: low is 1 and high is -1"),
        (steps("{clip: [[-1, 1], [-2, 2]]}"), "crossed in column 0"),
        (steps("{clip: [[-1, 1], [-1, 1]]}"), "all the lows and then all the highs"),
        (steps("{clip: [[0, 0], [1, 1, 1]]}"), "2 lows and 3 highs"),
        (steps("{rescale: [0, .inf]}"), "finite"),
        (steps("{normalize: {mean: 0, std: [1, 0]}}"), "std must be above zero"),
        (steps("{normalize: {var: 0, epsilon: 0}}"), "var must be above zero"),
        (steps("{normalize: {var: -1}}"), "var must be above zero"),
        (steps("{normalize: {mean: 0}}"), "exactly one of std, var and file"),
        (steps("{normalize: {std: 1, epsilon: 0.01}}"), "epsilon goes with var"),
        (steps("{normalize: {std: 1, clip: [-5, 5]}}"), "one number above zero"),
        (steps("{normalize: {mean: [0, 0], std: [1, 1, 1]}}"), "2 means and 3 standard deviations"),
        (steps("{normalize: {file: a.pkl, mean: 0}}"), "both file and mean"),
        (steps("{normalize: {file: absent.pkl}}"), "does not exist"),
        (steps("{reorder: [0, -1]}"), "0 or more"),
        (steps("{history: 0}"), "1 or more"),
        (steps("{history: {frames: 2, start: last}}"), "zeros, first"),
        ("actions: {continuous: 2}", "Sizes go under agent"),
        ("actions: {continuous: {then: [{history: 2}]}}", "not for actions"),
        ("actions: {continuous: {then: [channels_last]}}", "not for actions"),
        ("actions: {continuous: {std: a, log_std: b}}", "both std and log_std"),
        ("actions: {continuous: {std: 0}}", "above zero"),
        ("actions: {continuous: {log_std: 154}}", "quote it"),
        ("actions: {discrete: {kind: logit}}", 'Did you mean "logits"'),
        ("actions: {sample: true, discrete: {kind: q_values}}", "not a distribution"),
        ("actions: {sample: maybe}", "true or false"),
        ("gym_wrapper: {uint8: true}", 'Did you mean "uint8_visual"'),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_the_way_out(text, cause):
    with pytest.raises(SpecError, match=rf"^ball\.yaml:3: .*{cause}"):
        parse_spec(f"# comment\n\n{text}\n", "ball.yaml")


def test_one_bad_number_in_a_long_list_names_its_own_line():
    text = (
        "inputs:\n  x:\n    from: obs_0\n    then:\n      - normalize:\n          std:\n          - 1\n          - 0\n"
    )
    with pytest.raises(SpecError, match=r"^a\.yaml:8: "):
        parse_spec(text, "a.yaml")


def test_every_part_knows_its_line():
    spec = parse_spec(FULL, "a.yaml")
    lines = FULL.split("\n")
    parts = {
        "agent:": spec.agent,
        "pixels:": spec.inputs["pixels"],
        "from: obs_0": spec.inputs["pixels"].parts[0],
        "reorder:": spec.inputs["joined"].parts[4].then[1],
        "h_in:": spec.memory["h_in"],
        "episode_start:": spec.episode_start,
        "log_std:": spec.continuous.log_std,
        "discrete:": spec.discrete,
        "checkpoint:": spec.checkpoint,
    }
    for text, part in parts.items():
        assert text in lines[int(part.place.removeprefix("a.yaml:")) - 1]


@pytest.mark.parametrize("name", ["007", "1e3", "on", "null", "x.3", "1_0", "0x1f", "1:30", "onnx::Gemm_0", "x[0]"])
def test_names_keep_their_text(name):
    spec = parse_spec(f"inputs:\n  {name}: obs_0\nactions:\n  discrete:\n    from: {name}")
    assert list(spec.inputs) == [name]
    assert spec.discrete.outputs == (Selection(name),)


@pytest.mark.parametrize(
    ("text", "value"), [("1e-8", 1e-8), ("'2.5'", 2.5), ("+.5", 0.5), ("010", 10), ("1_000", 1000)]
)
def test_numeric_text_is_a_number(text, value):
    assert parse_spec(steps(f"{{scale: {text}}}")).inputs["x"].then == (Scale((value,)),)


def test_a_spread_is_a_number_when_bare_and_a_name_when_quoted():
    assert parse_spec("actions: {continuous: {std: 53}}").continuous.std == (53,)
    assert parse_spec("actions: {continuous: {std: '53'}}").continuous.std == Selection("53")
    assert load_spec(yaml.safe_load("actions: {continuous: {std: 1e-3}}")).continuous.std == (0.001,)


@pytest.mark.parametrize("nothing", ["", "{}", "null"])
def test_a_bare_kind_of_action_leaves_the_rest_to_inference(nothing):
    spec = parse_spec(f"actions:\n  continuous: {nothing}\n  discrete: {nothing}")
    assert spec == Spec(continuous=Continuous(), discrete=Discrete())


def test_nothing_is_the_empty_spec():
    assert Spec.load(None) == Spec.load({}) == parse_spec("# only a comment") == parse_spec("inputs:\nagent:") == Spec()


def test_a_dictionary_reads_as_its_file_does_and_is_left_alone():
    given = yaml.safe_load(FULL.replace("007", "'007'"))
    before = copy.deepcopy(given)
    assert load_spec(given) == parse_spec(FULL)
    assert given == before


def test_a_dictionary_may_hold_arrays_and_tuples():
    spec = load_spec({"inputs": {5: {"from": ("obs_0",), "then": [{"scale": np.array([1, 2], np.float32)}]}}})
    assert spec.inputs == {"5": Feed((Selection("obs_0"),), (Scale((1, 2)),))}


def test_a_mistake_in_a_dictionary_names_its_keys():
    with pytest.raises(SpecError, match=r"^spec\.actions\.continuous\.then\[1\]\.clip: "):
        load_spec({"actions": {"continuous": {"then": ["tanh", {"clip": [1, 0]}]}}})
    with pytest.raises(SpecError, match="cannot hold a set"):
        load_spec({"inputs": {"x": {"obs_0"}}})


def test_sizes_and_nesting_are_limited():
    endless = {}
    endless["from"] = endless
    for given_spec in (
        {"inputs": {"x": endless}},
        {"agent": {"sensors": [[3, 10**5, 10**5]]}},
        {"inputs": {"x": {"from": "obs_0", "then": [{"history": 10**6}]}}},
    ):
        with pytest.raises(LimitError, match="limit"):
            load_spec(given_spec)


def reads_back_or_is_refused(read):
    try:
        spec = read()
    except BridgeError as error:
        assert str(error).isprintable()
    else:
        assert parse_spec(flow(spec)).inputs == spec.inputs


PIECES = [
    *(bytes([byte]) for byte in b"\t\n\r\0 :,-[]{}#&*!|>'\"%?\\~09e.\xff"),
    b"&a ",
    b"*a",
    b"<<: ",
    b"1e999",
    b"null",
]
SCALARS = st.sampled_from([None, True, 0, -1, 1.5, 10**400, float("nan"), "", "obs_0", "x[1:]", "\x1b", "\ud800"])
KEYS = st.sampled_from(["from", "then", "constant", "clip", "std", "file", "frames", "normalize", 1, None])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2))


@given(data=damaged(FULL.encode(), PIECES))
def test_a_mutated_file_gives_a_spec_or_a_refusal(tmp_path, data):
    (tmp_path / "a.yaml").write_bytes(data)
    reads_back_or_is_refused(lambda: load_spec(tmp_path / "a.yaml"))


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@given(data=st.data(), value=VALUES)
def test_a_mutated_dictionary_gives_a_spec_or_a_refusal(data, value):
    mutated = yaml.load(FULL, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    every = list(slots(mutated))
    holder, key = every[data.draw(st.integers(0, len(every) - 1))]
    holder[key] = value
    reads_back_or_is_refused(lambda: load_spec(mutated))
