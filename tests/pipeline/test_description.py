"""What an adapted model says of itself, and what it keeps when it is adapted again."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, adapt
from mlagents_bridge.agents.behavior import Behavior, Sensor
from mlagents_bridge.cli import main
from mlagents_bridge.pipeline.slots import cover
from mlagents_bridge.spec.loader import parse_spec
from mlagents_bridge.spec.writer import flow
from mlagents_bridge.unity.contract import DESCRIPTION_KEY
from mlagents_bridge.unity.description import (
    STEP_KINDS,
    Description,
    Joint,
    Slot,
    description_metadata,
    read_description,
)
from tests.inference.policies import graph
from tests.models import mlp, normal, run
from tests.mutations import damaged

RELEASED = Path(__file__).parent / "fixtures" / "format_1.onnx"
JOINTS = (Joint("hip", low=-1, high=1.5, stiffness=35, pose=0.25, body="thigh"), Joint("rail", "slide"))
NAMED = {
    "rate": 50,
    "slots": {"obs_0": [{"position": 3}, "speed"], "continuous": ["steer", "throttle"]},
    "actions": {"continuous": {"from": "action", "then": [{"rescale": [-2, 2]}]}},
}
SENSOR = [("obs_0", 0, 3, "position"), ("obs_0", 3, 1, "speed")]
ACTIONS = [("continuous", 0, 1, "steer"), ("continuous", 1, 1, "throttle")]
FULL = Description((Slot("obs_0", 0, 2, "käse"),), ("a",), ("b",), 50, JOINTS, ("eye",), Slot("obs_0", 1, 1))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def inspected(capsys):
    def inspected(path, *flags):
        assert main(["inspect", str(path), *flags]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in flags else text

    return inspected


def described(path):
    return read_description({entry.key: entry.value for entry in onnx.load(path).metadata_props})


def slots(path):
    return [(slot.tensor, slot.start, slot.size, slot.name) for slot in described(path).slots]


def redescribe(path, text):
    model = onnx.load(path)
    next(entry for entry in model.metadata_props if entry.key == DESCRIPTION_KEY).value = text
    onnx.save(model, path)
    return path


def robot(path="robot.onnx", spec=NAMED, joints=JOINTS):
    """A small stand-in for a robot model."""
    adapt(mlp(), path, spec)
    return redescribe(
        path, description_metadata(replace(described(path), joints=joints, settled=STEP_KINDS))[DESCRIPTION_KEY]
    )


def codes(report):
    return {finding.code for finding in report.findings}


def two_inputs():
    body = "a = MatMul(lidar, W(5,2))  b = MatMul(goal, W(3,2))  c = Add(a, b)  action = Tanh(c)"
    return graph("lidar[N,5] goal[N,3]", "action[N,2]", body)


def test_a_description_is_read_as_it_was_written():
    assert read_description(description_metadata(FULL)) == FULL
    unlimited = Description(joints=(Joint("a", low=-np.inf, high=np.float32(2)),))
    assert read_description(description_metadata(unlimited)).joints == (Joint("a", high=2.0),)


def test_keys_of_a_later_release_are_ignored():
    text = '{"rate": 5, "colour": 1, "joints": [{"name": "a", "twist": []}]}'
    assert read_description({DESCRIPTION_KEY: text}) == Description(rate=5, joints=(Joint("a"),))


@pytest.mark.parametrize(
    "text",
    ["", "[]", "[" * 99_999, '{"rate": 0}', '{"rate": NaN}', '{"rate": "5"}', '{"slots": [{}]}', '{"assumed": "ab"}'],
    ids=range(8),
)
def test_a_damaged_description_is_empty(text):
    assert read_description({DESCRIPTION_KEY: text}) == Description()


@given(damaged(description_metadata(FULL)[DESCRIPTION_KEY].encode()))
def test_whatever_is_read_from_a_mutated_description_can_be_written_again(data):
    found = read_description({DESCRIPTION_KEY: data.decode("latin-1")})
    assert read_description(description_metadata(found)) == found


@given(st.lists(st.builds(Slot, st.just("obs_0"), st.integers(-2, 9), st.integers(-1, 9), st.sampled_from("abc"))))
def test_slots_cover_every_value_once_and_the_first_name_wins(wanted):
    fitting = [slot for slot in wanted if slot.start >= 0 and slot.start + slot.size <= 8]
    expected = [(i, next((x.name for x in fitting if x.start <= i < x.start + x.size), "")) for i in range(8)]
    assert [(x.start + i, x.name) for x in cover({"obs_0": 8}, wanted) for i in range(x.size)] == expected


def test_the_spec_gives_the_rate_and_the_names():
    adapt(mlp(), "a.onnx", NAMED)
    assert slots("a.onnx") == SENSOR + ACTIONS
    assert (described("a.onnx").rate, described("a.onnx").baked_in) == (
        50,
        ("Step after the network: rescale to -2..2.",),
    )


def test_slots_are_written_as_they_are_read():
    spec = parse_spec("{rate: 12.5, slots: {obs_1: {'a: b': 1, '7': 2}, branches: [on, jump]}}")
    assert spec.slots[1:3] == (Slot("obs_1", 1, 2, "7"), Slot("discrete", 0, 1, "on"))
    assert parse_spec(flow(spec)) == spec


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("obs_0: [position: 3]", "add up to 3, but the model has 4 values in obs_0"),
        ("obs_1: [a]", "no vector sensor obs_1"),
        ("continuous: [a, b, c]", "add up to 3, but the model has 2 continuous actions"),
        ("branches: [a]", "Remove `branches`"),
        ("branches: [move: 3]", "only the names"),
        ("obs_0: [a: 2, a: 2]", "twice"),
        ("obs_0: [a:2, b:2]", "a colon and a space"),
        ("continous: [a, b]", 'Did you mean "continuous"'),
    ],
)
def test_wrong_slots_are_refused(text, words):
    Path("spec.yaml").write_text(f"slots:\n  {text}")
    with pytest.raises(BridgeError, match=words):
        adapt(mlp(ending="Tanh"), "a.onnx", "spec.yaml")
    assert not Path("a.onnx").exists()


def test_inputs_and_the_episode_start_name_their_parts_of_a_sensor():
    inputs = {"goal": "obs_0[0:3]", "lidar": {"from": "obs_0[4:9]", "then": [{"history": 1}]}}
    adapt(two_inputs(), "a.onnx", {"agent": {"sensors": [[10]]}, "inputs": inputs, "episode_start": "obs_0[9:10]"})
    assert [slot[1:] for slot in slots("a.onnx")[:4]] == [
        (0, 3, "goal"),
        (3, 1, ""),
        (4, 5, "lidar"),
        (9, 1, "episode_start"),
    ]
    adapt("a.onnx", "b.onnx")
    assert described("b.onnx").episode_start == Slot("obs_0", 9, 1, "episode_start")


def test_sensors_get_their_names_in_unity_unless_those_say_nothing():
    agent = Behavior("Car", (Sensor("Rays", (5,)), Sensor("VectorSensor_size3", (3,))), 2, ())
    adapt(two_inputs(), "a.onnx", agent=agent)
    assert slots("a.onnx")[:2] == [("obs_0", 0, 5, "Rays"), ("obs_1", 0, 3, "goal")]
    assert described("a.onnx").sensor_names == ("Rays", "VectorSensor_size3")


def test_the_bytes_depend_on_no_name_of_a_file_and_on_no_recording():
    written = []
    for name in ("first run", "other"):
        Path(name).mkdir()
        onnx.save(mlp(ending="Tanh"), f"{name}/{name}.onnx")
        Path(name, f"{name}.yaml").write_text("rate: 10")
        against = f"{name}/run.npz" if written else None
        if against:
            obs = normal(200, 4)
            np.savez(against, obs_0=obs, continuous=run("first run/out.onnx", obs_0=obs)["continuous_actions"])
        report = adapt(f"{name}/{name}.onnx", f"{name}/out.onnx", f"{name}/{name}.yaml", against=against)
        assert bool(report.assumed) == (against is None)
        written.append(Path(name, "out.onnx").read_bytes())
    assert written[0] == written[1]
    assert "Training did not normalise obs_0." in described("other/out.onnx").assumed


@pytest.mark.parametrize("name", ["my run/secret stats.pkl", "my run/secret", "vecnormalize.pkl"])
def test_a_note_is_kept_without_the_file_that_it_names(name):
    sb3 = pytest.importorskip("stable_baselines3")
    env = sb3.common.vec_env.VecNormalize(sb3.common.env_util.make_vec_env("Pendulum-v1"))
    Path("my run").mkdir()
    sb3.PPO("MlpPolicy", env, policy_kwargs={"net_arch": [4]}).save("secret.zip")
    env.save(name)
    report = adapt("secret.zip", "a.onnx", {"checkpoint": {"normalize": name}})
    assert Path(name).name in report.baked_in[0]
    assert described("a.onnx").baked_in[0].endswith("is normalised with a file from training and limited to -10..10.")
    assert not any(word in Path("a.onnx").read_bytes() for word in (b"secret", b"my run", b".pkl"))


def test_inspect_prints_the_description_as_a_spec_that_gives_the_same_file(inspected):
    adapt(robot(), "a.onnx", target="sentis")
    text = inspected("a.onnx")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {
        "# obs_0[0:3] position",
        "# hip hinge 0.25 -1 1.5 35 - -",
        "# - Step after the network: rescale to -2..2.",
    } <= {*lines}
    assert "50 decisions a second. In Unity, you can use Fixed Timestep 0.005 and Decision Period 4." in text
    adapt("a.onnx", "b.onnx", yaml.safe_load(text))
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()


def test_inspect_suggests_only_steps_that_are_not_in(inspected):
    adapt(mlp(), "a.onnx", {**NAMED, "slots": None, "inputs": {"obs": {"from": "obs_0", "then": [{"history": 2}]}}})
    text = inspected("a.onnx")
    assert ["then: [{" + step in text for step in ("clip", "normalize", "history")] == [False, True, False]
    assert "then: [{" not in inspected(RELEASED)


def test_inspect_as_json(inspected):
    data = inspected(robot(), "--json")
    assert data["slots"] == [dict(zip(("sensor", "start", "size", "name"), slot, strict=True)) for slot in SENSOR]
    assert data["action_slots"][1] == {"actions": "continuous", "start": 1, "size": 1, "name": "throttle"}
    assert (data["adapted"], data["rate"], data["joints"][0]["stiffness"]) == (True, 50, 35)
    assert [tuple(slot.values()) for slot in inspected(RELEASED, "--json")["slots"]] == [
        ("obs_0", 0, 4, ""),
        ("obs_1", 0, 1, ""),
    ]


def test_inspect_as_json_of_a_policy_with_an_open_choice(inspected):
    onnx.save(mlp(), "in.onnx")
    data = inspected("in.onnx", "--json")
    assert (data["adapted"], data["slots"]) == (False, [{"sensor": "obs_0", "start": 0, "size": 4, "name": ""}])
    assert [(finding["level"], finding["code"]) for finding in data["findings"]] == [("warning", "open-choice")]


@pytest.mark.parametrize("text", ["{", '{"slots": [{"tensor": "obs_0", "start": 2, "size": 99, "name": "\\u001b"}]}'])
def test_a_model_with_a_wrong_description_still_opens(text, inspected):
    redescribe(robot("a.onnx"), text)
    assert inspected("a.onnx", "--json")["slots"] == [{"sensor": "obs_0", "start": 0, "size": 4, "name": ""}]
    assert ("description-lost" in codes(adapt("a.onnx", "b.onnx"))) == (text == "{")


def test_adapting_again_keeps_the_description_and_asks_nothing():
    report = adapt(robot(), "a.onnx", target="barracuda")
    assert described("a.onnx") == described("robot.onnx")
    assert (report.findings, report.baked_in) == ((), described("robot.onnx").baked_in)


def test_names_can_be_added_later_without_touching_the_network():
    adapt(RELEASED, "a.onnx", {"rate": 10, "slots": {"branches": ["move", "jump"]}})
    assert slots("a.onnx")[-2:] == [("discrete", 0, 1, "move"), ("discrete", 1, 1, "jump")]
    assert onnx.load("a.onnx").graph.node == onnx.load(RELEASED).graph.node


@pytest.mark.parametrize(
    ("step", "names", "is_robot"),
    [
        ({"clip": [-1, 1]}, ["steer", "throttle"], True),
        ({"scale": 57.3}, ["steer", "throttle"], False),
        ({"reorder": [1, 0]}, ["throttle", "steer"], False),
    ],
)
def test_further_steps_on_the_actions_keep_what_is_still_true(step, names, is_robot):
    report = adapt(robot(), "a.onnx", {"actions": {"continuous": {"then": [step]}}})
    assert [slot[3] for slot in slots("a.onnx")] == ["position", "speed", *names]
    assert described("a.onnx").joints == (JOINTS if is_robot else ())
    assert codes(report) == (set() if is_robot else {"description-lost"})
    assert len(described("a.onnx").baked_in) == 2


def test_names_follow_their_values_into_other_sensors():
    adapt(robot(), "a.onnx", {"agent": {"sensors": [[2], [3]]}, "inputs": {"obs_0": ["obs_1", "obs_0[1:2]"]}})
    assert slots("a.onnx")[:3] == [("obs_0", 0, 1, ""), ("obs_0", 1, 1, "speed"), ("obs_1", 0, 3, "position")]
    adapt("robot.onnx", "b.onnx", {"inputs": {"obs_0": {"from": "obs_0", "then": [{"reorder": [3, 0, 1, 2]}]}}})
    assert (slots("b.onnx")[0], described("b.onnx").joints) == (("obs_0", 0, 4, ""), ())


def test_a_step_overturns_the_assumption_that_there_was_none():
    adapt(mlp(), "a.onnx", {"actions": {"continuous": {"from": "action"}}})
    assert described("a.onnx").assumed == (
        "Training did not clip or scale the actions.",
        "Training did not normalise obs_0.",
    )
    adapt("a.onnx", "b.onnx", {"actions": NAMED["actions"] | {"continuous": {"then": [{"clip": [-2, 2]}]}}})
    assert described("b.onnx").assumed == ("Training did not normalise obs_0.",)


def test_a_step_that_is_baked_in_already_gets_a_warning():
    adapt(mlp(), "a.onnx", NAMED)
    assert codes(adapt("a.onnx", "b.onnx", {"actions": {"continuous": {"then": [{"rescale": [-2, 2]}]}}})) == {
        "repeated-step"
    }
