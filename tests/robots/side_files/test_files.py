"""Side files are found and merged, and a bad one is refused."""

import contextlib
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, limits
from mlagents_bridge.robots.side_files import find_side_files, read_side_files
from mlagents_bridge.robots.side_files.patterns import PatternMatcher
from mlagents_bridge.sources.source import Notes, TrainedActions
from mlagents_bridge.spec.robot import Robot
from mlagents_bridge.spec.steps import Clip
from tests.mutations import damaged
from tests.robots.side_files.runs import (
    DEPLOY,
    DESCRIPTORS,
    ENV,
    METADATA,
    MJLAB_ENV,
    ORDER,
    POSE,
    ROBOT,
    edited,
    read,
    saved,
    warnings_of,
)

SAMPLES = [("deploy", DEPLOY), ("env", ENV), ("env", MJLAB_ENV), ("descriptors", DESCRIPTORS)]
each_sample = pytest.mark.parametrize(("kind", "text"), SAMPLES, ids=["deploy", "isaac", "mjlab", "descriptors"])
ODD_VALUES = ["", "[]", "[[1]]", "{a: b}", "[{a: b}]", "-1", "0", "[0]", ".nan", "1e30", "1e999", "${.}", "(", "x"]


def test_side_files_are_found(tmp_path):
    source = saved(tmp_path, METADATA, env=ENV, deploy=DEPLOY, descriptors=DESCRIPTORS)
    names = ["params/env.yaml", "params/deploy.yaml", "io_descriptors/IO_descriptors.yaml"]
    assert find_side_files(source) == [*names, "the metadata of policy.onnx"]
    assert find_side_files(replace(source, notes=Notes())) == ["the metadata of policy.onnx"]
    assert find_side_files(saved(tmp_path, METADATA, output="version_number")) == []


def test_other_files_of_the_same_names_are_no_side_files(tmp_path):
    cartpole = "sim: {dt: 0.01}\ndecimation: 2\nactions: {push: {class_type: JointEffortAction}}"
    assert find_side_files(saved(tmp_path, env=cartpole, deploy="kind: [Deployment", descriptors="")) == []


def test_a_file_that_is_no_side_file_stops_only_a_run_that_needs_it(tmp_path):
    with pytest.raises(BridgeError, match=r"params/env\.yaml cannot be used"):
        read(tmp_path, env="name: conda")
    assert read(tmp_path, deploy=DEPLOY)[0].pose == POSE


def test_the_spec_names_the_one_file_to_read(tmp_path):
    (tmp_path / "mine.yaml").write_text(edited(DEPLOY, "0.02", "0.01"))
    robot, notes = read(tmp_path, {"settings": tmp_path / "mine.yaml"}, env=ENV)
    assert (robot.rate, notes.files) == (100, [tmp_path / "mine.yaml"])


@pytest.mark.parametrize(
    ("old", "new"),
    [("0.02", "0.01"), ("pos: [-0.3, -0.3", "pos: [0, 0"), ("[40, 90", "[20, 90"), ("[0.5,", "[1,"), ("h: 2", "h: 3")],
)
def test_files_that_differ_are_a_warning_and_env_yaml_is_used(tmp_path, old, new):
    alone, _ = read(tmp_path, {"joints": ORDER}, env=ENV)
    robot, notes = read(tmp_path, deploy=edited(DEPLOY, old, new))
    assert (robot, warnings_of(notes)) == (alone, ["side-files-differ"])


def test_another_file_gives_the_size_of_a_slot(tmp_path):
    robot, _ = read(tmp_path, env=edited(ENV, "heading: null", "height: [0, 1]"), deploy=DEPLOY)
    assert (robot.observe[1].is_slot, robot.observe[1].size) == (True, 3)


def test_agent_yaml_gives_the_groups_and_the_clip_of_an_export(tmp_path):
    source = saved(tmp_path, env=ENV, agent="clip_actions: 4\nobs_groups: {policy: [critic, policy]}")
    robot = read_side_files(source, ROBOT, Robot(joints=ORDER), Notes())
    assert (robot.action_clip, robot.observe[0].name, len(robot.observe)) == (Clip((-4,), (4,)), "linear_velocity", 5)
    checkpoint = replace(source, actions=TrainedActions(size=4))
    assert read_side_files(checkpoint, ROBOT, Robot(joints=ORDER), Notes()).action_clip is None


@each_sample
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same(tmp_path, kind, text, encoding):
    expected, _ = read(tmp_path, {"joints": ORDER}, **{kind: text})
    assert read(tmp_path, {"joints": ORDER}, **{kind: text.replace("\n", "\r\n").encode(encoding)})[0] == expected


@pytest.mark.parametrize("end", ["    goal:", "    use_default_offset", "commands:\n  base"])
def test_an_env_yaml_that_is_cut_short_is_called_so(tmp_path, end):
    with pytest.raises(BridgeError, match="cut short"):
        read(tmp_path, {"joints": ORDER}, env=ENV[: ENV.index(end)])


def test_no_tag_runs(tmp_path):
    read(tmp_path, deploy=f"{DEPLOY}x: !!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']")
    assert not (tmp_path / "ran").exists()


def test_aliases_cannot_multiply_the_work(tmp_path):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9))
    with pytest.raises(BridgeError, match="expands to more than"):
        read(tmp_path, deploy=f"{DEPLOY}a0: &a0 [1]\n{levels}")


def read_or_refuse(folder, **saving):
    """Any other exception fails the test."""
    try:
        assert read(folder, **saving)[0].joints
    except BridgeError as error:
        assert 20 < len(str(error)) < 2000


@each_sample
@given(st.data())
def test_a_mutated_file_is_read_or_refused(tmp_path_factory, kind, text, data):
    lines = text.splitlines()
    index = data.draw(st.sampled_from([number for number, line in enumerate(lines) if ":" in line]))
    lines[index] = f"{lines[index].partition(':')[0]}: {data.draw(st.sampled_from(ODD_VALUES))}"
    cut = st.integers(0, len(text)).map(lambda size: text[:size])
    changed = data.draw(st.just("\n".join(lines)) | damaged(text.encode()) | cut)
    read_or_refuse(tmp_path_factory.mktemp("run"), stated={"joints": ORDER} if text is ENV else {}, **{kind: changed})


@given(st.sampled_from(list(METADATA)), st.data())
def test_mutated_metadata_is_read_or_refused(tmp_path_factory, key, data):
    pieces = [b",", b";", b"", b"-", b"nan", b"e99", b"x"]
    text = data.draw(st.sampled_from(ODD_VALUES) | damaged(METADATA[key].encode(), pieces).map(bytes.decode))
    read_or_refuse(tmp_path_factory.getbasetemp() / "none", metadata=METADATA | {key: text})


ATOMS = st.sampled_from(["a", "b", "_", ".", "[ab]", "[^a]", r"\d", r"\.", "^", "$", ""])
REPEATS = st.sampled_from(["", "", "*", "+", "?", "*?", "{2}", "{1,2}", "{2,}"])
PATTERNS = st.recursive(
    st.builds("{}{}".format, ATOMS, REPEATS),
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from(["", "", "|"]), inner)
        | st.builds("({}{}){}".format, st.sampled_from(["", "?:", "?!", "?="]), inner, REPEATS)
    ),
    max_leaves=6,
)


@given(PATTERNS, st.lists(st.text("ab_1.", max_size=5), min_size=8, max_size=8))
def test_patterns_match_as_in_python(pattern, names):
    matcher = PatternMatcher()
    with contextlib.suppress(ValueError):
        for name in names:
            found = matcher.matches(pattern, name), matcher.matches(pattern, name, whole=False)
            assert found == (bool(re.fullmatch(pattern, name)), bool(re.match(pattern, name)))


def test_a_pattern_cannot_stall(monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_STEPS", 10_000)
    assert PatternMatcher().matches(r"^(?!.*_foot)[FR][LR]_(hip|calf)\d?.*", "FL_calf_joint")
    assert not PatternMatcher().matches("(.*)*x", "a" * 200)
    with pytest.raises(ValueError, match="too long"):
        PatternMatcher().matches("((a*){9999}){9999}", "a")


@pytest.mark.parametrize("pattern", ["(", "(?i)hip", r"(.)\1", "(?<=a)b", "a*+"])
def test_a_pattern_that_cannot_be_followed_is_refused_by_name(tmp_path, pattern):
    with pytest.raises(BridgeError, match=r"joint_names has .* not a regular expression that can be read"):
        read(tmp_path, {"joints": ORDER}, env=edited(ENV, "joint_names: [.*]", f"joint_names: ['{pattern}']"))
