"""MJCF and URDF files, as read_robot sees them."""

import contextlib
import math
from dataclasses import astuple

import pytest
from hypothesis import given

from mlagents_bridge import limits
from mlagents_bridge.errors import BridgeError
from mlagents_bridge.robots.reading import read_robot
from mlagents_bridge.unity.description import Joint
from tests.mutations import damaged

MJCF = """<mujoco>
  <compiler eulerseq="zyX"/>
  <default>
    <joint armature="0.01" range="-90 90"/>
    <position kp="10"/>
    <default class="leg">
      <default class="knee"><joint range="0 180" frictionloss="0.2"/><position kv="3" forcerange="-5 4"/></default>
      <joint axis="0 2 0" damping="0.5"/>
    </default>
  </default>
  <worldbody>
    <body name="ball" pos="2 0 1"><freejoint/><geom size="0.1"/></body>
    <body name="trunk" childclass="leg">
      <joint type="free" limited="false"/><geom size="0.1"/>
      <frame childclass="knee" pos="0 1 0" axisangle="0 0 1 30">
        <body name="thigh">
          <body name="shin" pos="0.1 0 -0.3" euler="10 20 30">
            <joint name="knee" ref="90"/>
            <inertial mass="1" pos="0 0.1 -0.1" fullinertia="0.2 0.3 0.4 0.01 0.02 0.03"/>
            <body name="toe" pos="0.2 0 0" xyaxes="0 1 1 1 0 0">
              <inertial mass="0.5" pos="0.1 0.2 0" zaxis="1 2 3" diaginertia="0.02 0.03 0.04"/>
            </body>
          </body>
          <joint name="hip" class="leg" pos="0 0 0.05" actuatorfrcrange="-7 7"/>
          <inertial mass="2" pos="0 0 -0.1" quat="1 2 3 4" diaginertia="0.2 0.3 0.4"/>
        </body>
      </frame>
      <body name="mast">
        <geom size="0.1"/>
        <frame euler="90 0 0"><joint name="lift" type="slide" range="0 0.5"/></frame>
        <joint name="spin" class="main" limited="false"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="knee" class="knee" gear="2"/>
    <position joint="hip" kp="40" dampratio="0.5"/>
    <general joint="lift" gainprm="8" biastype="affine" biasprm="0 -8 -1"/>
    <velocity joint="lift" kv="0.25"/>
    <motor joint="spin" gear="-30" ctrlrange="-2 2"/>
  </actuator>
  <keyframe><key name="home" qpos="2 0 1 1 0 0 0  0 0 1 1 0 0 0  0.1 0.2 0.3 0.4"/><key name="drawn"/><key/></keyframe>
</mujoco>
"""
URDF = """<?xml version="1.0" encoding="utf-8"?>
<robot name="cart" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <joint name="base" type="floating"><parent link="world"/><child link="trunk"/></joint>
  <joint name="wheel" type="continuous">
    <parent link="fork"/><child link="tyre"/><limit lower="-1" upper="1" effort="0"/>
  </joint>
  <joint name="imu" type="fixed"><parent link="trunk"/><child link="imu"/></joint>
  <joint name="steer" type="revolute">
    <parent link="trunk"/><child link="fork"/><axis xyz="0 0 -3"/>
    <limit lower="-0.5" upper="0.75" effort="12"/><dynamics damping="0.1" friction="0.2"/>
  </joint>
  <joint name="finger" type="prismatic">
    <parent link="trunk"/><child link="tip"/><limit upper="0.04" effort="3"/><mimic joint="steer"/>
  </joint>
  <transmission><joint name="steer"/></transmission>
</robot>
"""
RIGHT = math.pi / 2
HIP_INERTIA = 1.00583333  # MuJoCo's dof_M0


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **others):
        for name, content in {"robot": text, **others}.items():
            (tmp_path / f"{name}.xml").parent.mkdir(exist_ok=True)
            (tmp_path / f"{name}.xml").write_bytes(content.encode(encoding))
        return read_robot(tmp_path / "robot.xml")

    return read


def flat(joints):
    return [value for joint in joints for part in astuple(joint) for value in (part if type(part) is tuple else [part])]


def test_mjcf_gives_its_joints_in_mujocos_order_with_their_defaults_and_actuators(read):
    robot, hip_damping = read(MJCF), math.sqrt(40 * HIP_INERTIA)
    expected = [
        Joint("hip", "hinge", -RIGHT, RIGHT, 7, 40, hip_damping, 0, "thigh", (0, 1, 0), 0.5, 0.01, 0),
        Joint("knee", "hinge", 0, math.pi, 10, 40, 12, RIGHT, "shin", (0, 1, 0), 0.5, 0.01, 0.2),
        Joint("lift", "slide", 0, 0.5, None, 8, 1.25, 0, "mast", (-1, 0, 0), 0.5, 0.01, 0),
        Joint("spin", "hinge", None, None, 60, None, None, 0, "mast", (0, 0, 1), 0, 0.01, 0),
    ]
    assert flat(robot.joints) == pytest.approx(flat(expected))
    assert robot.keyframes == {"home": (0.1, 0.2, 0.3, 0.4), "drawn": (0, RIGHT, 0, 0)}
    assert robot.damped_by_ratio == ("hip",)


def test_mujoco_reads_the_same_file_alike(read):
    model, robot = pytest.importorskip("mujoco").MjModel.from_xml_string(MJCF), read(MJCF)
    for joint, at in zip(robot.joints, range(2, model.njnt), strict=True):
        theirs = model.joint(at)
        assert (joint.name, joint.low is not None) == (theirs.name, theirs.limited[0])
        ours = [joint.pose, *joint.axis, joint.passive_damping, joint.armature, joint.friction]
        assert ours == pytest.approx(
            [*theirs.qpos0, *theirs.axis, *theirs.damping, *theirs.armature, *theirs.frictionloss]
        )
    assert model.joint("hip").M0[0] == pytest.approx(HIP_INERTIA)


def test_the_compiler_sets_the_unit_and_the_automatic_limits(read):
    assert read(MJCF.replace("<compiler", '<compiler angle="radian"')).joints[0].high == 90
    assert read(MJCF.replace("<compiler", '<compiler autolimits="false"')).joints[0].high is None


def test_a_damping_ratio_gives_no_damping_if_a_mass_comes_from_a_shape(read):
    hip = read(MJCF.replace('<body name="shin"', '<body><geom mesh="absent"/></body><body name="shin"')).joints[0]
    assert (hip.stiffness, hip.damping) == (40, None)


def test_urdf_gives_its_joints_as_they_are_written(read):
    assert read(URDF).joints == (
        Joint("wheel", body="tyre", axis=(1, 0, 0)),
        Joint("steer", "hinge", -0.5, 0.75, 12, body="fork", axis=(0, 0, -1), passive_damping=0.1, friction=0.2),
        Joint("finger", "slide", 0, 0.04, 3, body="tip", axis=(1, 0, 0)),
    )


def test_an_include_is_found_beside_the_main_file_or_beside_its_own(read, tmp_path):
    others = {"parts/a": '<mujoco><include file="b.xml"/></mujoco>', "parts/b": MJCF}
    robot = read(r'<mujoco><include file="parts\a.xml"/></mujoco>', **others)
    assert robot.included == (tmp_path / "parts/a.xml", tmp_path / "parts/b.xml")
    assert robot.joints == read(MJCF).joints


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("text", [MJCF, URDF], ids=["mjcf", "urdf"])
def test_it_does_not_matter_how_a_file_was_saved(read, text, encoding):
    assert read("<!-- vélo -- 2 -->\r\n" + text.replace("\n", "\r\n"), encoding) == read(text)


def test_what_mujoco_tolerates_is_read(read):
    stairs = '<replicate count="9" offset="1 0 0"><geom size="1"/></replicate></worldbody>'
    assert read(MJCF.replace("</worldbody>", stairs) + "</mujoco>") == read(MJCF)


LAUGHS = '<!DOCTYPE m [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]>\n<mujoco model="&b;"/>'
REFUSED = [
    (MJCF.replace('type="slide"', 'type="ball"'), ':30: the joint "lift" is of the type "ball"'),
    (MJCF.replace('type="slide"', 'type="free"'), ':30: the joint "lift" is of the type "free"'),
    (MJCF.replace("<freejoint/>", '<freejoint/><joint name="lid"/>'), ":14: a second robot floats"),
    (MJCF.replace(' name="spin"', ""), ":31: this joint has no name"),
    (MJCF.replace('name="spin"', 'name="hip"'), ':31: the joint "hip" has the same name as the one at robot.xml:24'),
    (MJCF.replace('class="main"', 'class="arm"'), ':31: there is no default class "arm"'),
    (MJCF.replace('default class="knee"', 'default class="leg"'), ':7: the default class "leg" is defined twice'),
    (MJCF.replace('<frame euler="90 0 0">', "<replicate>").replace('5"/></frame>', '5"/></replicate>'), ":30: <repl"),
    (MJCF.replace("<freejoint/>", '<attach model="arm"/>'), ":12: <attach> can add joints"),
    (MJCF.replace("<freejoint/>", "<composite/>"), ":12: <composite> can add joints"),
    (MJCF.replace('"0 0.5"', '"0 0,5"'), ':30: range of <joint> is "0 0,5"'),
    (MJCF.replace('"0 2 0"', '"0 0 0"'), ":24: an axis or a rotation here has no direction"),
    (MJCF.replace("<compiler", '<compiler angle="rad"'), ':2: angle of <compiler> is "rad"'),
    (MJCF.replace('0.3 0.4"/><key', '0.3 0.4 0.5"/><key'), ':42: the keyframe "home" has 19 positions'),
    (MJCF.replace("</frame>", "", 1), ":33: this is not valid XML .* the <frame> at robot.xml:15 is closed"),
    (MJCF[:900], ":21: the file is cut short"),
    (URDF.replace("prismatic", "planar"), ':12: the joint "finger" is of the type "planar"'),
    (URDF.replace("prismatic", "floating"), ':12: the joint "finger" is of the type "floating"'),
    (URDF.replace('"finger"', '"wheel"'), ':12: the joint "wheel" has the same name'),
    (URDF.replace("<transmission>", "<xacro:leg/><transmission>"), ":15: this is a xacro file"),
    (URDF.replace("0.75", "${pi/4}"), ":10: this is a xacro file"),
    (LAUGHS, ":1: the <!DOCTYPE> has definitions"),
    ('<!DOCTYPE m [<!ENTITY a SYSTEM "robot.xml">]><mujoco>&a;</mujoco>', ":1: the <!DOCTYPE> has definitions"),
    ('<mujoco>\n<include file="robot.xml"/></mujoco>', ':2: "robot.xml" is included twice, or includes itself'),
    ('<mujoco>\n<include file="legs.xml"/></mujoco>', ':2: the included file "legs.xml" does not exist'),
    ("<mujoco/>", ":1: the file has no hinge or slide joints"),
    ("<sdf/>", ":1: the file starts with <sdf>"),
    ("#usda 1.0", ":1: this is not valid XML .* a robot in MJCF or URDF"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_refusal_gives_the_line_and_the_cause(read, text, message):
    with pytest.raises(BridgeError, match=f"^robot.xml{message}") as refusal:
        read(text)
    assert refusal.value.code == "bad-robot"


@pytest.mark.parametrize(
    ("limit", "value"), [("XML_ELEMENTS", 60), ("XML_NESTING", 7), ("XML_INCLUDES", 1), ("SPEC_VALUES", 7)]
)
def test_the_limits_count_the_includes_too(read, monkeypatch, limit, value):
    files = {"a": MJCF, "b": f"<mujoco>{'<asset/>' * 30}</mujoco>"}
    text = '<mujoco><include file="a.xml"/><include file="b.xml"/></mujoco>'
    assert len(read(text, **files).joints) == 4
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(BridgeError) as refusal:
        read(text, **files)
    assert refusal.value.code == "over-limit"


def test_the_longest_chain_that_the_limit_allows_is_read(read):
    links = limits.XML_NESTING - 3
    chain = "".join(f'<body><joint name="j{link}"/>' for link in range(links)) + "</body>" * links
    actuator = '<actuator><position joint="j0" dampratio="1"/></actuator>'
    assert len(read(f"<mujoco><worldbody>{chain}</worldbody>{actuator}</mujoco>").joints) == links


PIECES = [b"", b"0", b"-", b" ", b"1e308", b"inf", b"nan", b'"', b"<", b"/>", b"&", b"\x00", b"\xff", b"<!--"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [MJCF, URDF], ids=["mjcf", "urdf"])
def test_a_damaged_file_is_refused_or_gives_finite_numbers(tmp_path, text):
    @given(damaged(text.encode(), PIECES))
    def check(data):
        (tmp_path / "robot.xml").write_bytes(data)
        with contextlib.suppress(BridgeError):
            values = flat(read_robot(tmp_path / "robot.xml").joints)
            assert all(math.isfinite(value) for value in values if isinstance(value, float))

    check()
