"""What comes before a connection: finding the build, starting it, and having the package."""

import sys
import types

import pytest

from mlagents_bridge import BridgeError
from mlagents_bridge.agents.live import read_live_behaviors
from mlagents_bridge.agents.player import find_player, running


def create(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("files", "given"),
    [
        (["Game.x86_64"], "Game.x86_64"),
        (["Game v1.2.exe"], "Game v1.2"),
        (["out/Game.exe", "out/UnityCrashHandler64.exe", "out/UnityPlayer.dll"], "out"),
        (["Game.app/Contents/MacOS/My Game", "Game.app/Contents/MacOS/.DS_Store"], "Game.app"),
        (["out/Game.app/Contents/MacOS/Game"], "out"),
    ],
)
def test_a_build_is_found_as_people_name_it(tmp_path, monkeypatch, files, given):
    create(tmp_path, *files)
    monkeypatch.chdir(tmp_path)
    assert find_player((tmp_path / given).relative_to(tmp_path)) == tmp_path / files[0]


@pytest.mark.parametrize(
    ("files", "message"), [([], "no Unity player at"), (["A.exe", "B.exe"], 'several programs: "A.exe", "B.exe"')]
)
def test_a_folder_without_exactly_one_player_is_refused(tmp_path, files, message):
    create(tmp_path, *files)
    with pytest.raises(BridgeError, match=message):
        find_player(tmp_path)


def test_a_file_that_is_no_program_is_refused(tmp_path):
    create(tmp_path, "Game.exe")
    with pytest.raises(BridgeError, match="cannot be started"), running(tmp_path / "Game.exe", 0, graphics=True):
        pass


@pytest.mark.parametrize(
    ("python", "installed", "message"),
    [
        ((3, 10, 12), None, r'pip install "\.\[unity\]"'),
        ((3, 12, 0), None, "Python 3.10.1 to 3.10.12 only"),
        ((3, 12, 0), "0.28.0", "0.28.0 is installed.*too old.*3.10.12 only"),
        ((3, 10, 12), "1.1.0", r"1.1.0 is installed, and cannot be used.*\[unity\]"),
    ],
)
def test_a_missing_or_broken_package_explains_itself(tmp_path, monkeypatch, python, installed, message):
    monkeypatch.setitem(sys.modules, "mlagents_envs", installed and types.SimpleNamespace(__version__=installed))
    monkeypatch.setitem(sys.modules, "mlagents_envs.environment", None)
    monkeypatch.setattr("mlagents_bridge.agents.live.sys", types.SimpleNamespace(version_info=python))
    with pytest.raises(BridgeError, match=message) as refusal:
        read_live_behaviors(tmp_path, 1)
    assert refusal.value.code == "missing-extra"
