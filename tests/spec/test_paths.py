import re

import pytest

from mlagents_bridge.errors import SpecError
from mlagents_bridge.spec import paths
from mlagents_bridge.spec.loader import load_spec, parse_spec
from mlagents_bridge.spec.model import Continuous, Spec
from mlagents_bridge.spec.steps import Clip
from tests.spec.saved_statistics import statistics

SHIPPED = ["continuous", "discrete", "hybrid", "multi-discrete", "recurrent", "robot", "visual"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["continuous", "continuous.yaml"])
def test_the_continuous_spec_only_clips(name):
    assert load_spec(name) == Spec(continuous=Continuous(then=(Clip((-1,), (1,)),)))


def test_a_file_wins_over_a_shipped_spec_but_a_folder_does_not(tmp_path):
    (tmp_path / "continuous.yaml").write_text("target: sentis")
    (tmp_path / "discrete").mkdir()
    assert load_spec("continuous.yaml") == Spec(target="sentis")
    assert load_spec("discrete").discrete is not None


@pytest.mark.parametrize("given", ["absent.yaml", "elsewhere/continuous.yaml", "", ".", "a\0b"])
def test_a_missing_spec_lists_the_shipped_ones(given):
    with pytest.raises(SpecError, match=", ".join(f"{name}.yaml" for name in SHIPPED)):
        load_spec(given)


def test_a_suffix_that_notepad_added_is_pointed_out(tmp_path):
    (tmp_path / "ball.yaml.txt").touch()
    with pytest.raises(SpecError, match=r'"ball\.yaml\.txt": rename it'):
        load_spec("ball.yaml")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1", "LFS"),
        (b"{\\rtf1", "rich text"),
        (b"", "is empty"),
        ("\r\n".encode("utf-16"), "is empty"),
        (b"\x08\x08\x12", "not a text"),
    ],
)
def test_a_file_that_is_no_spec_says_what_it_is(tmp_path, data, cause):
    (tmp_path / "a.yaml").write_bytes(data)
    with pytest.raises(SpecError, match=cause):
        load_spec("a.yaml")


def test_a_wheel_finds_its_own_specs_and_not_a_neighbour_s(tmp_path, monkeypatch):
    for path in (tmp_path / "package" / "specs" / "ours.yaml", tmp_path / "specs" / "theirs.yaml"):
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.setattr(paths, "_PACKAGE", tmp_path / "package")
    assert list(paths.shipped_specs()) == ["ours"]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_spec_loads_with_its_examples_uncommented(tmp_path, name):
    (tmp_path / "vecnormalize.pkl").write_bytes(statistics())
    header, body = paths.shipped_specs()[name].read_text().split("version: 1")
    uncommented = re.sub(r"(?m)^( *)# ( *([a-z_]+:|- ))", r"\1\2", body)
    assert parse_spec(uncommented) != load_spec(name)
    for example in re.findall(r"then: \[.*\]", header):
        assert parse_spec(f"actions: {{continuous: {{{example}}}}}").continuous is not None
