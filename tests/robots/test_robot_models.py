"""A robot model acts as a deployment loop that is written out by hand does."""

import math
import re

import numpy as np
import onnx
import pytest
import yaml
from hypothesis import given
from onnx import helper, numpy_helper

import mlagents_bridge
from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.cli import main
from mlagents_bridge.spec.loader import parse_spec
from mlagents_bridge.spec.writer import flow
from tests.mutations import damaged
from tests.sources import trainers
from tests.sources.playing import adapted, assert_plays, play, said

ROBOT = """<mujoco><compiler angle="radian"/><worldbody><body><freejoint/>
<body><joint name="hip" range="-1 1"/><body><joint name="knee" range="-2 0"/><body><joint name="ankle"/>
</body></body></body></body></worldbody>
<actuator><position joint="hip" kp="30"/><position joint="knee" kp="20"/><position joint="ankle" kp="10"/></actuator>
<keyframe><key name="home" qpos="0 0 1 1 0 0 0 0.1 -0.8 0.3"/></keyframe></mujoco>"""
POSE = np.array([0.1, -0.8, 0.3])
PLAIN = {"rate": 50, "pose": "home", "action_scale": 0.5, "observe": ["gravity", "joint_positions", "previous_action"]}
WEIGHTS = np.random.default_rng(0).normal(0, 0.3, (99, 3)).astype("f4")


def policy(inputs, actions=3, mean=None):
    """tanh(x @ WEIGHTS) * 2, after a normaliser if there is a mean."""
    nodes = [
        helper.make_node("Sub", ["obs", "mean"], ["a"]),
        helper.make_node("Div", ["a", "std"], ["b"]),
        helper.make_node("MatMul", ["obs" if mean is None else "b", "w"], ["c"]),
        helper.make_node("Tanh", ["c"], ["d"]),
        helper.make_node("Add", ["d", "d"], ["actions"]),
    ]
    arrays = {"w": WEIGHTS[:inputs, :actions], "mean": mean or 0, "std": np.linspace(0.1, 0.2, inputs)}
    ports = [[helper.make_tensor_value_info(name, 1, [1, n])] for name, n in (("obs", inputs), ("actions", actions))]
    weights = [numpy_helper.from_array(np.array(x, "f4"), name) for name, x in arrays.items()]
    graph = helper.make_graph(nodes[2 if mean is None else 0 :], "policy", *ports, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def network(x, actions=3):
    return 2 * np.tanh(x @ WEIGHTS[: len(x), :actions])


def states(extra=0):
    """Two episodes of the sensor: 12 values of the base, 3 positions, 3 velocities, the time, and any more."""
    seen = np.random.default_rng(1).normal(size=(12, 19 + extra))
    seen[:, 18] = [0.02 * step for step in (*range(7), *range(5))]
    return seen


def run(folder, source, robot, **spec):
    (folder / "robot.xml").write_text(ROBOT)
    return adapted(source, folder, {"robot": robot, **spec}, robot=folder / "robot.xml")


def test_terms_with_their_own_clips_scales_and_history_in_another_joint_order(tmp_path):
    order, expected = [2, 0, 1], []
    robot = {
        "rate": 50,
        "joints": ["ankle", "hip", "knee"],
        "pose": POSE[order],
        "action_scale": [0.1, 0.2, 0.3],
        "action_clip": 1.5,
        "observe": [
            {"angular_velocity": {"clip": 1, "scale": 0.25, "history": 2}},
            {"scan": {"size": 2, "scale": [2, 3]}},
            {"joint_positions": {"history": 3}},
            {"joint_velocities": {"joints": ["knee"]}},
            "previous_action",
            {"clock": {"period": 0.3}},
            "command",
        ],
    }
    for x in states(2):
        spin, angles, phase = np.clip(x[3:6], -1, 1) / 4, (x[12:15] - POSE)[order], 2 * math.pi * x[18] / 0.3
        if x[18] == 0:
            spins, past, action = [spin] * 2, [angles] * 3, np.zeros(3)
        spins, past = [spins[-1], spin], [*past[1:], angles]
        terms = [*spins, x[19:] * [2, 3], *past, x[16:17], action, [math.sin(phase), math.cos(phase)], x[9:12]]
        action = np.clip(network(np.concatenate(terms)), -1.5, 1.5)
        expected.append(POSE + (action * [0.1, 0.2, 0.3])[[1, 2, 0]])
    path, report = run(tmp_path, policy(26), robot)
    assert_plays(path, [states(2)], expected)
    assert '"scan" into obs_0[19:21]' in said(report, "note", "supplied-term")
    assert [finding for finding in report.findings if finding.level == "warning"] == []
    assert mlagents_bridge.check(path).ok


def test_a_whole_input_history_and_a_joint_that_holds_its_pose(tmp_path):
    robot = PLAIN | {"action_joints": ["ankle", "hip"], "action_offset": {"hip": 0.5, "ankle": 0}}
    robot |= {"history": {"frames": 2, "start": "zeros"}, "observation_clip": 1, "target_clip": [-0.4, 0.6]}
    robot["observe"], expected = ["linear_velocity", "absolute_joint_positions", "previous_action"], []
    for x in states():
        if x[18] == 0:
            frame, action = np.zeros(8), np.zeros(2)
        before, frame = frame, np.clip([*x[:3], *x[12:15], *action], -1, 1)
        action = network(np.concatenate([before, frame]), 2)
        expected.append([np.clip(0.5 + action[1] / 2, -0.4, 0.6), -0.8, np.clip(action[0] / 2, -0.4, 0.6)])
    assert_plays(run(tmp_path, policy(16, 2), robot)[0], [states()], expected)


def test_a_checkpoint_gives_the_same_targets_as_its_steps_written_by_hand(tmp_path):
    checkpoint = trainers.save_rsl_rl(tmp_path, *trainers.rsl_rl(rnn="gru")[:2])
    size = adapted(checkpoint, tmp_path)[1].sensors[0]["shape"][0]
    seen = states(size - 3)[:7]
    raw = play(tmp_path / "out.onnx", np.hstack([seen[:, 6:9], seen[:, 19:]]))
    path, report = run(tmp_path, checkpoint, PLAIN | {"observe": ["gravity", {"rest": {"size": size - 3}}]})
    assert_plays(path, [np.vstack([seen, seen])], np.vstack([POSE + raw / 2] * 2))
    assert not said(report, "note", "environment")


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_torch_module_or_its_torchscript_file(tmp_path, is_saved):
    torch = pytest.importorskip("torch")
    module = source = torch.nn.Sequential(torch.nn.Linear(6, 3), torch.nn.ELU())
    if is_saved:
        torch.jit.script(module).save(source := tmp_path / "policy.pt")
    fed = np.hstack([states()[:, 6:9], states()[:, 12:15] - POSE]).astype("f4")
    path, report = run(tmp_path, source, PLAIN | {"observe": ["gravity", "joint_positions"]})
    assert_plays(path, [states()], POSE + module(torch.from_numpy(fed)).detach().numpy() / 2)
    assert [finding.code for finding in report.findings] == ["assumed-joint-order", "robot"]


def test_a_recording_of_the_robots_sensor_is_replayed(tmp_path):
    path = run(tmp_path, policy(9), PLAIN)[0]
    np.savez(tmp_path / "run.npz", obs_0=states(), continuous=play(path, states()))
    options = {"robot": tmp_path / "robot.xml", "against": tmp_path / "run.npz"}
    assert adapted(policy(9), tmp_path, {"robot": PLAIN}, **options)[1].checked_against == "recording"
    with pytest.raises(BridgeError, match="recording"):
        adapted(policy(9), tmp_path, {"robot": PLAIN | {"joints": ["knee", "hip", "ankle"]}}, **options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"joints": ["hip", "knee", "toe"]}, r'robot\.xml lacks "toe"(?s:.*)the policy lacks "ankle"'),
        ({"pose": [0, 0]}, 'pose has 2 numbers, but there are 3 joints: "hip", "knee", "ankle"'),
        ({"pose": {"hip": 0, "knee": 0}}, 'pose lacks "ankle"'),
        ({"pose": "stand"}, 'no keyframe "stand".*"home"'),
        ({"stiffness": -1}, "below zero"),
        ({"action_joints": ["hip"]}, "gives 3 continuous actions, but robot.xml has 1 joint"),
        ({"observe": ["gravity"]}, r"takes 9 values, but these terms give 3:\n  gravity: 3\n.*stacked 3 frames"),
        ({"observe": ["gravty"]}, "not a known term.*gravity"),
        ({"observe": ["clock"]}, "period"),
        ({"observe": [{"gravity": {"size": 9}}]}, "size of gravity is known"),
        ({"observe": [{"gravity": {"scale": [1, 2]}}, "command", "command"]}, "scale has 2 numbers"),
        ({"observe": [{"joint_positions": {"joints": ["toe"], "history": 9}}]}, 'names "toe"'),
        ({"rate": None, "action_scale": None}, r"robot:\n    rate: NUMBER.*\n    action_scale: NUMBER"),
    ],
)
def test_a_robot_that_does_not_fit_is_refused(tmp_path, change, cause):
    with pytest.raises(BridgeError, match=cause):
        run(tmp_path, policy(9), PLAIN | change)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"inputs": {"obs": "obs_0"}}, "cannot use inputs"),
        ({"actions": {"continuous": {"then": [{"scale": 0.5}]}}}, "cannot use the scale"),
        ({"agent": {"sensors": [[9]]}}, "Set Space Size to 19"),
        ({"rate": 10}, "differ"),
    ],
)
def test_steps_that_the_robot_section_would_repeat_are_refused(tmp_path, spec, cause):
    with pytest.raises(BridgeError, match=cause):
        run(tmp_path, policy(9), PLAIN, **spec)


def test_a_pose_outside_the_limits_shows_a_wrong_joint_order(tmp_path):
    report = run(tmp_path, policy(9), PLAIN | {"pose": [-0.8, 0.3, 0.1]})[1]
    assert '"knee"' in said(report, "warning", "doubtful-robot")


@pytest.mark.parametrize(("first", "is_right"), [("gravity", True), ("angular_velocity", False)])
def test_a_normaliser_shows_terms_in_the_wrong_order(tmp_path, first, is_right):
    second = ({"gravity", "angular_velocity"} - {first}).pop()
    source = policy(6, mean=[0.02, 0.01, -0.98, 0.01, -0.02, 0.03])
    report = run(tmp_path, source, PLAIN | {"observe": [first, second]})[1]
    assert bool(said(report, "warning", "doubtful-robot")) != is_right


def test_without_a_robot_its_side_files_are_pointed_out_and_not_applied(tmp_path):
    model = policy(9)
    helper.set_model_props(
        model, {"joint_names": "hip,knee,ankle", "observation_names": "a", "default_joint_pos": "1,1,1"}
    )
    with pytest.raises(BridgeError, match=r"no output fits(?s:.*)not applied.*--robot"):
        adapted(model, tmp_path, {"agent": {"continuous": 5}})
    path, report = adapted(model, tmp_path, {"agent": {"continuous": 3}})
    assert any("--robot" in line for line in report.assumed)
    assert_plays(path, [states()[:, :9]], [network(x) for x in states()[:, :9]])


def test_the_command_line_and_the_shipped_spec(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(policy(9), "policy.onnx")
    (tmp_path / "robot.xml").write_text(ROBOT)
    (tmp_path / "my.yaml").write_text(yaml.dump({"robot": PLAIN}))
    assert main(["policy.onnx", "out.onnx", "--spec", "robot.yaml"]) == 1
    assert "--robot" in capsys.readouterr().err
    assert main(["policy.onnx", "out.onnx", "--spec", "my.yaml", "--robot", "robot.xml"]) == 0
    assert re.search(r"50 times a second(?s:.*)Space Size +19", capsys.readouterr().out)
    assert main(["out.onnx", "again.onnx", "--spec", "my.yaml", "--robot", "robot.xml"]) == 1
    assert "already" in capsys.readouterr().err


EVERY_KEY = b"""robot: {file: robot.xml, rate: 50, joints: [knee, hip, ankle], pose: {hip: 0, knee: -1, ankle: 0},
  stiffness: [1, 2, 3], damping: 1, action_scale: 2, action_clip: 5, target_clip: [[-1, -2, -3], 3], history: 1,
  observe: [gravity, {clock: {period: 1, clip: [0, 1]}}, {x: {size: 2, history: {frames: 2, start: zeros}}}]}
"""


def test_a_written_robot_section_loads_as_the_same():
    spec = parse_spec(EVERY_KEY.decode())
    assert parse_spec(flow(spec)).robot.observe == spec.robot.observe
    assert flow(parse_spec(flow(spec))) == flow(spec)


@pytest.mark.slow
@given(damaged(EVERY_KEY, [b"0", b"-", b"9", b"[]", b"{}", b"hip", b",", b".inf", b" "]))
def test_a_mutated_robot_section_is_adapted_or_refused(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    (folder / "robot.xml").write_text(ROBOT)
    (folder / "spec.yaml").write_bytes(text)
    try:
        assert adapted(policy(9), folder, Spec.load(folder / "spec.yaml"))[1].continuous == 3
    except BridgeError as error:
        assert error.code != "proof-failed"
