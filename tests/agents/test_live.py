"""The real mlagents-envs, against a stand-in for Unity on loopback. `.ci/mlagents-venv` runs these."""

import io
import ipaddress
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mlagents_bridge import BridgeError, play
from mlagents_bridge.agents.behavior import Behavior, Sensor
from mlagents_bridge.agents.live import connect, read_live_behaviors
from tests.playing import models

pytest.importorskip("mlagents_envs")
from tests.agents.stand_in import Editor, row, scene, sensor, write_build

PATIENT = 60
ANY_PORT = 0
ZERO = sensor([0])
needs_shell = pytest.mark.skipif(os.name != "posix", reason="the stand-in build is a shell script")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def play_in(script, model, timeout=PATIENT, **options):
    editor = Editor(script)
    with connect(None, timeout, ANY_PORT, on_listening=editor) as env:
        report = play(model, env, **options)
    editor.thread.join(PATIENT)
    assert not editor.thread.is_alive()
    return report, editor.received


def command(*words):
    words = [sys.executable, "-m", "mlagents_bridge", *map(str, words), "--json"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout)


def test_behaviors_are_read_once_for_all_teams_and_when_they_come_late(capfd):
    eyes = sensor([0] * 6, [1, 2, 3], "Camera", [1, 2, 2])
    teams = [row(1, eyes, ZERO), row(2, eyes, ZERO, behavior="Ball?team=1")]
    editor = Editor(scene([teams, teams, [row(3, ZERO, behavior="Late?team=0")]], 2, [3, 2]))
    assert read_live_behaviors(None, PATIENT, ANY_PORT, editor) == (
        Behavior("Ball", (Sensor("Camera", (1, 2, 3)), Sensor("VectorSensor", (1,))), 2, (3, 2)),
        Behavior("Late", (Sensor("VectorSensor", (1,)),), 2, (3, 2)),
    )
    assert capfd.readouterr().out == ""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the kernel's table of sockets")
def test_the_server_listens_on_loopback_only():
    listening = []

    def look(port):
        for table in filter(Path.exists, map(Path, ("/proc/net/tcp", "/proc/net/tcp6"))):
            for _, local, _, state, *_ in map(str.split, table.read_text().splitlines()[1:]):
                if state == "0A" and local.endswith(f":{port:04X}"):
                    words = np.frombuffer(bytes.fromhex(local[:-5]), "=u4").astype(">u4")
                    address = ipaddress.ip_address(words.tobytes())
                    listening.append(str(getattr(address, "ipv4_mapped", None) or address))

    with pytest.raises(BridgeError, match=r"did not connect to 127\.0\.0\.1:\d+ within 0\.2 s.*press Play"):
        read_live_behaviors(None, 0.2, ANY_PORT, look)
    assert listening == ["127.0.0.1"]


def test_a_port_in_use_is_named_and_a_port_is_free_again_afterwards():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(BridgeError, match=f"Port {port} cannot be opened"):
            read_live_behaviors(None, 1, port)
    for _ in range(2):
        assert read_live_behaviors(None, PATIENT, port, Editor(scene([[row(1, ZERO)]], 1)))


@pytest.mark.parametrize(
    ("script", "timeout", "message"),
    [
        (scene(None), 2, "connected, but then sent nothing within 2 s"),
        (scene([[row(1, ZERO)]], 1, then="quit"), PATIENT, "left Play mode"),
        (scene([[row(1, sensor([np.nan]))]], 1), PATIENT, "NaN"),
        (scene([[]]), PATIENT, "No agent asked for a decision"),
        (scene([[row(1, sensor([0, 0]))]], 1), PATIENT, r'obs_0 \[1\], but "Ball" has obs_0 \[2\] \("VectorSensor"\)'),
        (scene([[row(1, ZERO)]], 0, [2]), PATIENT, r'1 continuous, but "Ball" takes branches \[2\]'),
        (scene([[row(1, ZERO), row(2, ZERO, behavior="Bat?team=0")]], 1), PATIENT, 'several behaviors: "Ball", "Bat"'),
    ],
)
def test_a_scene_that_cannot_be_played_is_explained(path, script, timeout, message):
    with pytest.raises(BridgeError, match=message):
        play_in(script, models.echo(path, [1]), timeout)


def test_masks_change_polarity(path):
    scores = sensor([1, 2, 3, 1, 2])
    asking = [row(1, scores, forbidden=[False, False, True, False, True]), row(2, scores)]
    script = scene([asking, [row(1, scores, done=True)]], branches=[3, 2])
    _, received = play_in(script, models.chooser(path, [3, 2]), episodes=1)
    assert received[0] == {1: [1, 0], 2: [2, 1]}


def test_memory_and_rewards_follow_each_agent(path):
    steps = [
        [row(1, ZERO), row(2, ZERO, behavior="Ball?team=1")],
        [row(3, ZERO), row(1, ZERO, reward=1)],
        [row(1, ZERO, reward=2, done=True), row(1, ZERO), row(2, ZERO, behavior="Ball?team=1", reward=10)],
        [row(3, ZERO, reward=100, done=True)],
        [row(3, ZERO)],
        [row(2, ZERO, behavior="Ball?team=1", reward=20, done=True)],
    ]
    report, received = play_in(scene(steps, 1), models.counter(path), episodes=3)
    assert received == [{1: [1], 2: [1]}, {3: [1], 1: [2]}, {1: [1], 2: [2]}, {}, {3: [2]}]
    assert (report.returns, report.lengths) == ((3, 30, 100), (2, 2, 1))
    assert [finding.code for finding in report.findings] == ["memory-leak"]


def test_one_behavior_is_played_and_the_others_are_named(path):
    def both(**state):
        return [row(1, sensor([5]), **state), row(2, sensor([6]), behavior="Bat?team=0", **state)]

    script, model = scene([both(), both(done=True)], 1), models.echo(path, [1])
    report, received = play_in(script, model, episodes=1, behavior="Bat")
    assert received[0] == {1: [0], 2: [6]} and '"Ball?team=0" got zeros' in report.findings[0].message
    with pytest.raises(BridgeError, match=r'No agent of "Bad".*"Ball\?team=0"'):
        play_in(script, model, behavior="Bad")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("version", ["2.0.1", "3.0.0", "4.0.0", "4.0.1"])
def test_images_reach_the_model_channels_first_from_every_package(path, version, compressed):
    from PIL import Image

    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
    planes, file = pixels.transpose(2, 0, 1), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    shape, properties = ([2, 4, 3], [2, 2, 1]) if version == "2.0.1" else ([3, 2, 4], [1, 2, 2])
    values = (planes if version == "4.0.1" else pixels).ravel() / 255
    camera = sensor(values, shape, "Camera", properties, file.getvalue() if compressed else None)
    script = scene([[row(1, camera)], [row(1, camera, done=True)]], 24, version=version)
    _, received = play_in(script, models.echo(path, [3, 2, 4]), episodes=1)
    assert received[0][1] == pytest.approx(planes.ravel() / 255)


@needs_shell
def test_the_commands_start_a_build_and_let_it_quit(tmp_path, path):
    folder = tmp_path / "my.apps [new]"
    folder.mkdir()
    build = write_build(folder / "Game.x86_64", scene([[row(1, ZERO)], [row(1, ZERO, reward=2.5, done=True)]], 1))

    played = command("play", models.echo(path, [1]), "--build", folder, "--episodes", 3, "--no-graphics")
    assert played["ok"] and played["returns"] == [2.5] * 3
    assert "-nographics" in json.loads((folder / "arguments.json").read_text())
    assert (folder / "quit-by-itself").exists()

    (behavior,) = command("agent", "--build", build)["behaviors"]
    assert (behavior["name"], behavior["sensors"][0]["shape"], behavior["continuous"]) == ("Ball", [1], 1)


@needs_shell
@pytest.mark.parametrize(
    ("body", "timeout", "message"),
    [("exit 3", PATIENT, "quit with status 3"), ("exec sleep 600", 1, "did not connect")],
)
def test_a_build_that_never_connects_is_explained_and_not_left_running(tmp_path, body, timeout, message):
    build = tmp_path / "Game"
    build.write_text(f'#!/bin/sh\necho $$ > "{tmp_path}/pid"\n{body}\n')
    build.chmod(0o755)
    with pytest.raises(BridgeError, match=message):
        read_live_behaviors(build, timeout)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
