"""Each kind of side file gives the same robot, and says what it cannot settle."""

import math
from dataclasses import replace
from pathlib import Path

import pytest

from mlagents_bridge import BridgeError
from mlagents_bridge.robots.robot_file import RobotFile
from mlagents_bridge.spec.robot import Robot, Term
from mlagents_bridge.spec.steps import Clip
from mlagents_bridge.unity.description import Joint
from tests.robots.side_files.runs import (
    DEPLOY,
    DESCRIPTORS,
    ENV,
    METADATA,
    MJLAB_ENV,
    NAMES,
    OLD_METADATA,
    ORDER,
    POSE,
    ROBOT,
    SCALE,
    STIFFNESS,
    TERMS,
    edited,
    read,
    warnings_of,
)

WHOLE = Robot(
    rate=50,
    joints=ORDER,
    pose=POSE,
    stiffness=STIFFNESS,
    damping=dict.fromkeys(NAMES, 2),
    action_scale=SCALE,
    observe=TERMS,
)
IN_ORDER = {"joints": ORDER}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"deploy": DEPLOY}, WHOLE),
        ({"descriptors": DESCRIPTORS}, WHOLE),
        ({"env": ENV, "stated": IN_ORDER}, WHOLE),
        ({"env": MJLAB_ENV}, replace(WHOLE, joints=NAMES)),
        ({"metadata": METADATA}, replace(WHOLE, rate=None)),
        ({"env": MJLAB_ENV, "metadata": OLD_METADATA}, WHOLE),
        ({"env": ENV, "deploy": DEPLOY, "descriptors": DESCRIPTORS}, WHOLE),
    ],
)
def test_every_format_gives_the_same_robot(tmp_path, files, expected):
    robot, notes = read(tmp_path, **files)
    assert robot == expected
    assert warnings_of(notes) == []
    assert sorted(notes.files) == sorted(tmp_path.rglob("*.yaml"))


def unitree(names):
    return RobotFile(Path("robot.xml"), tuple(Joint(f"{name}_joint") for name in names))


def with_motors(numbers, gains):
    zeros = [0] * len(numbers)
    return (
        f"joint_ids_map: {numbers}\nstep_dt: 0.02\nstiffness: {gains}\ndefault_joint_pos: {zeros}\n"
        "actions: {JointPositionAction: {scale: 1}}\nobservations: {last_action: {params: {}}}"
    )


def test_motors_of_a_go2_are_in_the_sdks_order_and_not_the_files(tmp_path):
    go2 = unitree(f"{leg}_{part}" for leg in ("FL", "FR", "RL", "RR") for part in ("hip", "thigh", "calf"))
    robot, _ = read(tmp_path, robot=go2, deploy=with_motors([3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8], [*range(1, 13)]))
    assert robot.joints == go2.names
    assert (robot.stiffness["FR_hip_joint"], robot.stiffness["FL_hip_joint"]) == (1, 4)


@pytest.mark.parametrize("gains", [[1, 2, 0, 0, 3, 4], [1, 2, 3, 4]])
def test_numbers_without_a_motor_are_skipped(tmp_path, gains):
    robot, _ = read(tmp_path, deploy=with_motors([0, 4, 1, 5], gains))
    assert (robot.joints, robot.stiffness) == (ORDER, dict(zip(NAMES, [1, 2, 3, 4], strict=True)))


def test_env_yaml_names_the_motors(tmp_path):
    env = edited(
        ENV, "    actuators:", "    joint_sdk_names: [right_hip, right_knee, left_hip, left_knee]\n    actuators:"
    )
    robot, notes = read(tmp_path, env=env, deploy=DEPLOY)
    assert robot.joints == ("right_hip", "left_hip", "right_knee", "left_knee")
    assert "assumed" not in [finding.code for finding in notes.findings]


def test_a_pose_shows_that_the_motors_have_another_order(tmp_path):
    deploy = edited(DEPLOY, "[0, 2, 1, 3]", "[0, 1, 2, 3]")
    with pytest.raises(BridgeError, match=r'(?s)outside the limits of "left_knee".*joints: \['):
        read(tmp_path, deploy=deploy)
    unlimited = replace(ROBOT, joints=tuple(map(Joint, NAMES)))
    assert warnings_of(read(tmp_path, robot=unlimited)[1]) == ["doubtful-joint-order"]
    assert read(tmp_path, IN_ORDER)[0].pose == POSE


def test_the_switches_and_groups_of_deploy_yaml(tmp_path):
    head, _, terms = DEPLOY.partition("observations:\n")
    terms = f"  use_gym_history: true\n  scale_first: true\n{terms}".replace("\n  ", "\n    ")
    robot, _ = read(tmp_path, deploy=f"{head}observations:\n  other: {{x: {{params: {{}}}}}}\n  obs:\n  {terms}")
    assert robot.history == 2
    assert robot.observe == (Term("angular_velocity", 3, Clip((-25,), (25,)), (0.2,)), *TERMS[1:])


@pytest.mark.parametrize(
    ("line", "term"),
    [
        ("gait_phase: {params: {period: 0.8}, scale: [1, 1]}", Term("clock", 2, period=0.8)),
        ("gait_phase: {params: {period: 0.8, offset: 1}, scale: [1, 1]}", Term("gait_phase", 2, supplied=True)),
        ("projected_gravity: {params: {}, scale: [1, 1]}", Term("projected_gravity", 2, supplied=True)),
        ("height: {params: {}, scale: [5]}", Term("height", 1, scale=(5,), supplied=True)),
        ("joint_vel_rel: {params: {asset_cfg: {joint_ids: [3, 1]}}}", Term("joint_velocities", 2, joints=NAMES[:1:-1])),
        ("joint_pos: {params: {}}", Term("absolute_joint_positions", 4)),
    ],
)
def test_terms_of_deploy_yaml(tmp_path, line, term):
    assert read(tmp_path, deploy=f"{DEPLOY}  {line}\n")[0].observe[-1] == term


def test_a_clock_that_stood_still_in_training_is_a_warning(tmp_path):
    metadata = OLD_METADATA | {"observation_names": OLD_METADATA["observation_names"] + ",phase"}
    _, notes = read(tmp_path, deploy=DEPLOY + "  gait_phase: {params: {period: 0.6}}", metadata=metadata)
    assert warnings_of(notes) == ["doubtful-robot"]


@pytest.mark.parametrize(
    ("old", "new", "index", "term"),
    [
        ("modifiers: null", "modifiers: [{func: filter}]", 0, replace(TERMS[0], name="spin", size=None, supplied=True)),
        ("heading: null", "height: [0, 1]", 1, Term("goal", supplied=True)),
        ("isaaclab.envs.mdp.observations:joint_pos_rel", "mine:joint_pos_rel", 2, Term("joint_pos", supplied=True)),
        ("observations:joint_pos_rel", "observations:joint_pos", 2, Term("absolute_joint_positions", 4)),
        ("params: {}", "params: {asset_cfg: {name: door}}", 2, Term("joint_pos", supplied=True)),
        ("params: {}", "params: {wrap: true}", 2, Term("joint_pos", supplied=True)),
        (
            "params: {}",
            "params: {asset_cfg: {joint_names: [r.*, left_knee]}}",
            2,
            Term("joint_positions", 3, joints=ORDER[1:]),
        ),
        (
            "params: {}",
            "params: {asset_cfg: {joint_names: [l.*, r.*], preserve_order: true}}",
            2,
            Term("joint_positions", 4, joints=NAMES),
        ),
        (
            "height_scan: null",
            "scan: {func: 'isaaclab.envs.mdp.observations:height_scan', params: {sensor_cfg: {name: scanner}}}",
            2,
            Term("scan", 187, supplied=True),
        ),
        ("history_length: null", "history_length: 5", 0, replace(TERMS[0], history=5)),
    ],
)
def test_terms_of_env_yaml(tmp_path, old, new, index, term):
    assert read(tmp_path, IN_ORDER, env=edited(ENV, old, new))[0].observe[index] == term


def test_a_history_that_is_not_flattened_is_of_the_whole_input(tmp_path):
    env = edited(ENV, "history_length: null", "history_length: 3\n    flatten_history_dim: false")
    robot, _ = read(tmp_path, IN_ORDER, env=env)
    assert (robot.history, {term.history for term in robot.observe}) == (3, {1})


def test_actions_on_some_joints_with_their_own_offset_and_clip(tmp_path):
    action = (
        "    joint_names: [right_knee, left_knee]\n    scale: {left.*: 2}\n    offset: {right.*: 0.1}\n"
        "    clip: {left_knee: [0, 1]}\n    preserve_order: true\n    use_default_offset: false\n"
    )
    env = ENV[: ENV.index("    joint_names: [.*]")] + action + ENV[ENV.index("commands:\n  base") :]
    robot, _ = read(tmp_path, IN_ORDER, env=env)
    assert robot.action_joints == ("right_knee", "left_knee")
    assert robot.action_scale == {"right_knee": 1, "left_knee": 2}
    assert robot.action_offset == {"right_knee": 0.1, "left_knee": 0}
    assert robot.target_clip == ({"right_knee": -math.inf, "left_knee": 0}, {"right_knee": math.inf, "left_knee": 1})
    assert robot.observe[-1] == Term("previous_action", 2)


def test_no_order_is_needed_if_every_term_lists_its_joints(tmp_path):
    listing = f"joint_names: [{', '.join(ORDER)}]"
    env = edited(ENV, "joint_names: [.*]", listing).replace("preserve_order: false", "preserve_order: true")
    env = edited(env, "params: {}", f"params: {{asset_cfg: {{{listing}, preserve_order: true}}}}")
    robot, _ = read(tmp_path, env=env)
    assert robot.joints == robot.observe[2].joints == ORDER


def test_gains_that_are_not_the_motors_are_not_used(tmp_path):
    torques = OLD_METADATA | {"joint_stiffness": "1,1,1,1", "joint_damping": "-0,-0,-0,-0"}
    assert read(tmp_path, metadata=torques)[0].stiffness is None
    assert read(tmp_path, descriptors=edited(DESCRIPTORS, "[40, 40, 90, 90]", "[0, 0, 0, 0]"))[0].stiffness is None


def test_a_motion_command_is_a_slot(tmp_path):
    robot, _ = read(tmp_path, metadata=OLD_METADATA | {"command_names": "motion"})
    assert robot.observe[1] == Term("command", 8, supplied=True)


def test_the_sizes_of_motion_tracking_are_known(tmp_path):
    env = edited(ENV, "    ranges:", "    motion_file: dance.npz\n    anchor_body_name: torso\n    other:")
    env = edited(env, "height_scan: null", "anchor: {func: 'tracking:motion_anchor_ori_b'}")
    assert read(tmp_path, IN_ORDER, env=env)[0].observe[1:3] == (
        Term("goal", 8, supplied=True),
        Term("anchor", 6, supplied=True),
    )


@pytest.mark.parametrize("files", [{"metadata": METADATA}, {"descriptors": DESCRIPTORS}])
def test_the_specs_order_wins_over_a_files_with_a_warning(tmp_path, files):
    robot, notes = read(tmp_path, {"joints": NAMES}, **files)
    assert (robot.joints, robot.action_joints, robot.observe) == (NAMES, None, TERMS)
    assert warnings_of(notes) == ["settings-overridden"]


def test_the_spec_may_give_the_joints_other_names(tmp_path):
    renamed = replace(ROBOT, joints=tuple(map(Joint, "acbd")))
    robot, _ = read(tmp_path, {"joints": tuple("abcd")}, renamed, descriptors=DESCRIPTORS)
    assert (robot.pose, robot.observe) == (dict(zip("abcd", POSE.values(), strict=True)), TERMS)


DIRECT = "sim: {dt: 0.005}\ndecimation: 4\nobservation_space: 17\nrobot: {init_state: {joint_pos: {.*knee: 0.6}}}"
OWN_ACTION = "actions:\n  legs: {class_type: 'mine:Smoothed', alpha: 0.5}\n"
SCALED = IN_ORDER | {"action_scale": (0.5,)}
PASSIVE = OLD_METADATA | {"action_scale": "0.5,0.25"}


@pytest.mark.parametrize(
    ("files", "stated", "message", "way_out"),
    [
        ({"env": ENV}, {}, r"order of the joints.*joint_names.*joints: \[", IN_ORDER),
        ({"env": DIRECT}, {}, "direct environment.*observe:.*joints:.*action_scale:", SCALED | {"observe": TERMS}),
        (
            {"env": ENV[: ENV.index("\nactions:") + 1] + OWN_ACTION + ENV[ENV.index("commands:\n  base") :]},
            IN_ORDER,
            '"Smoothed"',
            SCALED,
        ),
        ({"env": edited(ENV, "    offset:", "    chunk_length: 2\n    offset:")}, IN_ORDER, "chunk_length", SCALED),
        (
            {"env": edited(ENV, ".*_hip: -0.3", ".*_HFE: -0.3")},
            IN_ORDER,
            "HFE. matches no",
            IN_ORDER | {"pose": "home"},
        ),
        ({"env": edited(ENV, "terms: true", "terms: false")}, IN_ORDER, "did not join", IN_ORDER | {"observe": TERMS}),
        ({"env": edited(MJLAB_ENV, "\n  joint_pos:", "\n  wheels:")}, {}, 'type "wheels"', SCALED),
        ({"descriptors": DESCRIPTORS, "width": 204}, {}, "17 values, but the policy takes 204", {"observe": TERMS}),
        ({"metadata": PASSIVE}, {}, "which 2 of them", {"action_joints": ORDER[:2]}),
        ({"deploy": DEPLOY + "  joint_pos: {params: {}}\n  actions: {params: {}}"}, {}, "pose", {"observe": TERMS}),
        ({"deploy": edited(DEPLOY, "0.02", "0")}, {}, "step_dt must be above zero", {"rate": 50}),
    ],
)
def test_what_is_not_settled_is_asked_for_and_the_answer_is_taken(tmp_path, files, stated, message, way_out):
    with pytest.raises(BridgeError, match=f"(?s){message}"):
        read(tmp_path, stated, **files)
    assert read(tmp_path, way_out, **files)[0].joints == ORDER


@pytest.mark.parametrize(("kind", "text"), [("env", ENV), ("deploy", DEPLOY), ("descriptors", DESCRIPTORS)])
def test_an_action_that_is_no_target_is_refused_whatever_the_spec_says(tmp_path, kind, text):
    with pytest.raises(BridgeError, match='"JointEffortAction"') as refusal:
        read(tmp_path, SCALED, **{kind: edited(text, "JointPositionAction", "JointEffortAction")})
    assert refusal.value.code == "unknown-action-type"
