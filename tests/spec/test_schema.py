"""specs/spec.schema.json, which editors use to complete and check a spec, agrees with the loader.

The schema judges the form of a spec. Only the loader compares values, as it does for crossed bounds.
"""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from mlagents_bridge import BridgeError
from mlagents_bridge.cli import main
from mlagents_bridge.spec.loader import parse_spec
from mlagents_bridge.spec.writer import flow
from tests.spec.saved_statistics import JOINTS

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "specs" / "spec.schema.json").read_text(encoding="utf-8"))
VALIDATOR = Draft7Validator(SCHEMA)


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def input_step(step):
    return f"inputs: {{x: {{from: obs_0, then: [{step}]}}}}"


def action_step(step):
    return f"actions: {{continuous: {{then: [{step}]}}}}"


SPECS = {
    **{path.name: read(path) for path in [*ROOT.glob("specs/*.yaml"), ROOT / "unity_sample/Training~/cartpole.yaml"]},
    **{f"version 1, {i}": text for i, text in enumerate(read("tests/spec/fixtures/version_1.yaml").split("---\n"))},
    **{f"spec.md, {i}": text for i, text in enumerate(re.findall(r"```yaml\n(.*?)```", read("docs/spec.md"), re.S))},
}
SHORT_FORMS = [
    "# only a comment",
    "{agent: , inputs: , actions: {sample: , continuous: {then: }}, gym_wrapper: }",
    "target: 4.0",
    "{rate: 5e1, slots: {obs_1: {a: 2, b: 1}, continuous: speed, branches: }}",
    "target: 3.0.0-exp.1",
    "agent: {sensors: 8, continuous: 0, branches: 3}",
    "agent: {sensors: [8, [3, 4, 4]], branches: []}",
    "agent: {sensors: [1, 2, 3, 4]}",
    "inputs: {x: [obs_0, {constant: true}]}",
    "inputs: {x: {from: obs_0, then: {scale: 1e-3}}}",
    "memory: {a: 53, b: on, c: null}",
    "actions: {sample: 'yes', continuous: {then: tanh}}",
]
MISTAKES = [
    "- a list",
    "actoins: {}",
    "version: 2",
    "rate: 0",
    "rate: 50 Hz",
    "slots: {discrete: [a]}",
    "slots: {obs_0: [3, 3]}",
    "slots: {obs_0: [a: 0]}",
    "target: 1.0",
    "target: unity",
    "agent: {sensors: [3, 84, 84]}",
    "agent: {sensors: [[1, 2, 3, 4]]}",
    "agent: {sensors: [[0]]}",
    "agent: {sensors: []}",
    "agent: {continuous: 1.5}",
    "agent: {continuous: true}",
    "agent: {branches: [3, 0]}",
    "inputs: [obs_0]",
    "inputs: {x: obs0}",
    "inputs: {x: 0}",
    "inputs: {x: }",
    "inputs: {x: []}",
    "inputs: {x: 'obs_0[3]'}",
    "inputs: {x: 'obs_0[-1:]'}",
    "inputs: {x: {then: [tanh]}}",
    "inputs: {x: {from: obs_0, constant: 1}}",
    "memory: {h_in: [h, c]}",
    "episode_start: previous_action",
    "actions: {continuous: 2}",
    "actions: {continuous: {std: a, log_std: b}}",
    "actions: {continuous: {std: 0}}",
    "actions: {discrete: {kind: logit}}",
    "actions: {sample: maybe}",
    "gym_wrapper: {uint8_visual: 1}",
    action_step("{history: 2}"),
    input_step("scale"),
    input_step("{tanh: 2}"),
    input_step("{scale: 2, offset: 1}"),
    input_step("{scale: 1/255}"),
    input_step("{scale: []}"),
    input_step("{clip: 1}"),
    input_step("{clip: [0, 1, 2]}"),
    input_step("{normalize: {mean: 0}}"),
    input_step("{normalize: {std: 1, var: 1}}"),
    input_step("{normalize: {std: [1, 0]}}"),
    input_step("{normalize: {std: 1, clip: [-5, 5]}}"),
    input_step("{normalize: {std: 1, key: joints}}"),
    input_step("{normalize: {file: vecnormalize.pkl, key: joints, mean: 0}}"),
    input_step("{reorder: [0, -1]}"),
    input_step("{history: 0}"),
    input_step("{history: {start: first}}"),
]
STEP_FORMS = ("WORD", "{WORD: 2}", "{WORD: [0, 1]}", "{WORD: {std: 1}}")
# Each place where only certain words are allowed. A word belongs there if it fits one of these specs as WORD.
PLACES = {
    "spec": ["WORD:"],
    "target": ["target: WORD"],
    "agent": ["agent: {WORD: }"],
    "source": ["inputs: {x: WORD}"],
    "input": ["inputs: {x: {WORD: obs_0}}", "inputs: {x: {WORD: 1}}", "inputs: {x: {from: obs_0, WORD: }}"],
    "input step": [input_step(form) for form in STEP_FORMS],
    "action step": [action_step(form) for form in STEP_FORMS],
    "normalize": [
        input_step("{normalize: {WORD: 1}}"),
        input_step("{normalize: {std: 1, WORD: }}"),
        input_step("{normalize: {file: vecnormalize.pkl, WORD: joints}}"),
        input_step("{normalize: {WORD: vecnormalize.pkl, key: joints}}"),
    ],
    "history": [input_step("{history: {WORD: 2}}"), input_step("{history: {frames: 2, WORD: }}")],
    "start": [input_step("{history: {frames: 2, start: WORD}}")],
    "actions": ["actions: {WORD: }"],
    "continuous": ["actions: {continuous: {WORD: }}"],
    "discrete": ["actions: {discrete: {WORD: }}"],
    "kind": ["actions: {discrete: {kind: WORD}}"],
    "checkpoint": ["checkpoint: {WORD: }"],
    "robot": ["robot: {WORD: }"],
    "term": ["robot: {observe: [WORD]}"],
    "gym_wrapper": ["gym_wrapper: {WORD: }"],
}


@pytest.fixture(autouse=True)
def beside_statistics(tmp_path, monkeypatch):
    (tmp_path / "vecnormalize.pkl").write_bytes(JOINTS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def words():
    """Every word that the schema or the loader's source has in quotes."""
    files = ["specs/spec.schema.json", "mlagents_bridge/unity/targets.py", *ROOT.glob("mlagents_bridge/spec/*.py")]
    return set(re.findall(r'"([a-z][a-z0-9_]*)"', "".join(map(read, files))))


def complaints(text):
    return [error.message for error in VALIDATOR.iter_errors(yaml.safe_load(text))]


def loads(text):
    try:
        parse_spec(text)
    except BridgeError:
        return False
    return True


def parts(schema):
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from parts(child)


def described(part):
    """An action's step refers to the same step of an input, which has the description."""
    return part.get("description") or part.get("$ref", "").startswith("#/definitions/input_step/")


def test_the_schema_is_valid_and_describes_every_key_and_step():
    Draft7Validator.check_schema(SCHEMA)
    named = [entry for part in parts(SCHEMA) for entry in part.get("properties", {}).items()]
    named += [(part["const"], part) for part in parts(SCHEMA) if "const" in part]
    assert [name for name, part in named if not described(part)] == []


@pytest.mark.parametrize("text", [*SPECS.values(), *SHORT_FORMS], ids=[*SPECS, *SHORT_FORMS])
def test_a_spec_is_accepted_as_it_is_and_as_the_writer_writes_it(text):
    assert complaints(text) == []
    assert complaints(flow(parse_spec(text))) == []


def test_the_steps_in_the_tables_of_the_page_are_accepted():
    steps = re.findall(r"(?m)^\| `(.*?)` \|", read("docs/spec.md").split("## Steps")[1].split("\n## ")[0])
    assert steps
    assert complaints(input_step(", ".join(steps))) == []


def test_what_inspect_prints_is_accepted(capsys):
    assert main(["inspect", str(ROOT / "examples" / "ppo.onnx")]) == 0
    printed = capsys.readouterr().out
    assert "inputs" in yaml.safe_load(printed)
    assert complaints(printed) == []


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_that_the_loader_refuses_is_rejected(text):
    assert not loads(text)
    assert complaints(text)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.slow
def test_the_schema_allows_the_same_words_as_the_loader(place, words):
    specs = [(word, template.replace("WORD", word)) for word in words for template in PLACES[place]]
    loaded = {word for word, text in specs if loads(text)}
    assert loaded
    assert {word for word, text in specs if not complaints(text)} == loaded
