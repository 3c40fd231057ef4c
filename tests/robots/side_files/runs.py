"""The side files of one small robot's run, in each trainer's layout. All describe the same policy."""

from pathlib import Path

import onnx
import yaml
from onnx import helper

from mlagents_bridge.graph.model import Model
from mlagents_bridge.robots.robot_file import RobotFile
from mlagents_bridge.robots.side_files import read_side_files
from mlagents_bridge.sources.source import Notes, Source
from mlagents_bridge.spec.robot import Robot, Term
from mlagents_bridge.spec.steps import Clip
from mlagents_bridge.unity.description import Joint

NAMES = ("left_hip", "left_knee", "right_hip", "right_knee")
ORDER = ("left_hip", "right_hip", "left_knee", "right_knee")
ROBOT = RobotFile(Path("biped.xml"), tuple(Joint(name, low=-1 if "hip" in name else 0, high=2) for name in NAMES))
POSE = {"left_hip": -0.3, "right_hip": -0.3, "left_knee": 0.6, "right_knee": 0.6}
STIFFNESS = {"left_hip": 40, "right_hip": 40, "left_knee": 90, "right_knee": 90}
SCALE = {"left_hip": 0.5, "right_hip": 0.5, "left_knee": 0.25, "right_knee": 0.25}
TERMS = (
    Term("angular_velocity", 3, Clip((-5,), (5,)), (0.2,), history=2),
    Term("command", 3),
    Term("joint_positions", 4),
    Term("previous_action", 4),
)

DEPLOY = """joint_ids_map: [0, 2, 1, 3]
step_dt: 0.02
stiffness: [40, 90, 40, 90]
damping: [2, 2, 2, 2]
default_joint_pos: [-0.3, -0.3, 0.6, 0.6]
actions:
  JointPositionAction:
    clip: null
    scale: [0.5, 0.5, 0.25, 0.25]
    offset: [-0.3, -0.3, 0.6, 0.6]
    joint_ids: !!python/object/apply:builtins.slice [null, null, null]
observations:
  base_ang_vel: {params: {}, clip: [-5, 5], scale: [0.2, 0.2, 0.2], history_length: 2}
  velocity_commands: {params: {command_name: base_velocity}, scale: [1, 1, 1], history_length: 1}
  joint_pos_rel: {params: {}, scale: [1, 1, 1, 1], history_length: 1}
  last_action: {params: {}, scale: [1, 1, 1, 1], history_length: 1}
"""

ENV = """sim:
  dt: 0.005
decimation: 4
scene:
  robot:
    init_state:
      joint_pos: {.*_hip: -0.3, (left|right)_knee: 0.6}
    actuators:
      legs:
        joint_names_expr: [.*]
        stiffness: {.*hip: 40, .*knee: 90}
        damping: 2
  scanner:
    pattern_cfg:
      func: isaaclab.sensors.ray_caster.patterns.patterns:grid_pattern
      resolution: 0.1
      size: [1.6, 1.0]
observations:
  policy:
    concatenate_terms: true
    history_length: null
    spin:
      func: isaaclab.envs.mdp.observations:base_ang_vel
      modifiers: null
      clip: !!python/tuple [-5, 5]
      scale: 0.2
      history_length: 2
    goal:
      func: isaaclab.envs.mdp.observations:generated_commands
      params: {command_name: base_velocity}
    height_scan: null
    joint_pos:
      func: isaaclab.envs.mdp.observations:joint_pos_rel
      params: {}
    actions:
      func: isaaclab.envs.mdp.observations:last_action
  critic:
    speed:
      func: isaaclab.envs.mdp.observations:base_lin_vel
actions:
  legs:
    class_type: isaaclab.envs.mdp.actions.joint_actions:JointPositionAction
    asset_name: robot
    joint_names: [.*]
    scale: {.*hip: 0.5, .*knee: 0.25}
    offset: 0.0
    preserve_order: false
    use_default_offset: true
commands:
  base_velocity:
    ranges: {lin_vel_x: [0, 1], lin_vel_y: [0, 0], ang_vel_z: [-1, 1], heading: null}
"""

MJLAB_ENV = """decimation: 4
scene:
  entities:
    robot:
      init_state:
        joint_pos: {.*_h: -0.3, .*_tail: 1, .*: 0.6}
      articulation:
        actuators: !!python/tuple
        - {target_names_expr: [.*knee], stiffness: 90, damping: 2}
        - {target_names_expr: [.*hip], stiffness: 40, damping: 2}
observations:
  actor:
    terms:
      spin:
        func: !!python/name:mjlab.envs.mdp.observations.builtin_sensor ''
        params: {sensor_name: robot/imu_ang_vel}
        clip: [-5, 5]
        scale: 0.2
        history_length: 2
      command:
        func: !!python/name:mjlab.envs.mdp.observations.generated_commands ''
        params: {command_name: twist}
      joint_pos:
        func: !!python/name:mjlab.envs.mdp.observations.joint_pos_rel ''
        params: {biased: true}
      actions:
        func: !!python/name:mjlab.envs.mdp.observations.last_action ''
actions:
  joint_pos:
    entity_name: robot
    actuator_names: [.*knee, .*hip]
    scale: {.*hip: 0.5, .*knee: 0.25}
    preserve_order: true
    use_default_offset: true
sim:
  mujoco: {timestep: 0.005}
commands:
  twist:
    ranges: {lin_vel_x: [0, 1], lin_vel_y: [0, 0], ang_vel_z: [-1, 1]}
"""


def _described(function, size, overloads=None, **more):
    path = f"isaaclab.envs.mdp.observations.{function}"
    return {"name": function, "full_path": path, "shape": [size], "overloads": overloads or {}, **more}


DESCRIPTORS = yaml.safe_dump(
    {
        "actions": [
            {
                "full_path": "isaaclab.envs.mdp.actions.joint_actions.JointPositionAction",
                "joint_names": list(ORDER),
                "scale": list(SCALE.values()),
                "offset": list(POSE.values()),
            }
        ],
        "articulations": {
            "robot": {
                "joint_names": list(ORDER),
                "default_joint_pos": list(POSE.values()),
                "default_joint_stiffness": list(STIFFNESS.values()),
                "default_joint_damping": [2] * 4,
            }
        },
        "observations": {
            "policy": [
                _described("base_ang_vel", 3, {"clip": [-5, 5], "scale": 0.2, "history_length": 2}),
                _described("generated_commands", 3),
                _described("joint_pos_rel", 4, joint_names=list(ORDER)),
                _described("last_action", 4),
            ]
        },
        "scene": {"decimation": 4, "dt": 0.02, "physics_dt": 0.005},
    },
    default_flow_style=None,
)

OLD_METADATA = {
    "joint_names": ",".join(ORDER),
    "joint_stiffness": "40.000,40.000,90.000,90.000",
    "joint_damping": "2.000,2.000,2.000,2.000",
    "default_joint_pos": "-0.300,-0.300,0.600,0.600",
    "command_names": "twist",
    "observation_names": "base_ang_vel,command,joint_pos,actions",
    "action_scale": "0.500,0.500,0.250,0.250",
}
METADATA = OLD_METADATA | {
    "observation_terms_scale": "0.200;0.200;0.200,1.000,1.000,1.000",
    "observation_terms_clip": "-5.000;5.000,-inf;inf,-inf;inf,-inf;inf",
    "observation_terms_history_length": "2.000,0.000,0.000,0.000",
    "observation_terms_flatten_history_dim": "1.000,1.000,1.000,1.000",
}
PATHS = {
    "deploy": "params/deploy.yaml",
    "env": "params/env.yaml",
    "descriptors": "io_descriptors/IO_descriptors.yaml",
    "agent": "params/agent.yaml",
}


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def saved(folder, metadata=None, width=17, output="actions", **files):
    """An export in `folder`/exported, with `files` where the trainer writes them."""
    for kind, text in files.items():
        (folder / PATHS[kind]).parent.mkdir(exist_ok=True)
        (folder / PATHS[kind]).write_bytes(text if isinstance(text, bytes) else text.encode())
    ports = [[helper.make_tensor_value_info(name, 1, [1, size])] for name, size in (("obs", width), (output, 4))]
    model = onnx.ModelProto(graph=helper.make_graph([], "policy", *ports))
    helper.set_model_props(model, metadata or {})
    return Source("policy.onnx", "", Model(model, {}), Notes(files=[folder / "exported" / "policy.onnx"]))


def read(folder, stated=None, robot=ROBOT, **saving):
    notes = Notes()
    return read_side_files(saved(folder, **saving), robot, Robot(**stated or {}), notes), notes


def warnings_of(notes):
    return [finding.code for finding in notes.findings if finding.level == "warning"]
