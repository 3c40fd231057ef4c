"""The examples of docs/play.md, run on examples/ppo.onnx."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from mlagents_bridge.cli import main

ROOT = Path(__file__).parents[2]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / "play.md").read_text(), re.S)[1]


def numbers(text):
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]


def test_the_examples_give_what_the_page_says(tmp_path, monkeypatch, capsys):
    pytest.importorskip("gymnasium")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"^mla-adapt (.*)$", block("sh"), re.M):
        capsys.readouterr()
        assert main(shlex.split(command)) == 0
    assert numbers(capsys.readouterr().out) == pytest.approx(numbers(block("text")), abs=0.1)

    names = {}
    exec(block("python"), names)
    assert names["report"].mean > 90  # where Gymnasium counts the task as solved
