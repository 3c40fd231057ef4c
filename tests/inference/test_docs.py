"""The examples of docs/inference.md."""

import re
import shlex
from pathlib import Path

import onnx
import pytest

from mlagents_bridge.cli import main
from tests.inference.policies import head, policy

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "inference.md").read_text(encoding="utf-8")
pytestmark = pytest.mark.usefixtures("clone")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def test_the_commands_run_and_inspect_prints_what_the_page_shows(capsys):
    for line in "".join(blocks("sh")).splitlines():
        command, _, saved = line.partition(" > ")
        assert main(shlex.split(command)[1:]) == 0
        said = capsys.readouterr().out
        if saved:
            Path(saved).write_text(said)
    assert [Path("policy.yaml").read_text()] == blocks("yaml")[:1]
    assert Path("Repaired.onnx").exists()


def test_the_refusal_is_the_real_one(capsys):
    onnx.save(policy("out[N,4]", head("out", 4)), "in.onnx")
    assert main(["in.onnx", "out.onnx"]) == 1
    assert capsys.readouterr().err.split() == blocks("text")[0].split()
