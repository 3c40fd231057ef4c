"""The examples of the README and the general pages run, and every link leads somewhere."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

import mlagents_bridge
from mlagents_bridge.cli import main
from tests.models import echo, run

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "unity_sample/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", text(page), re.S)[1]


def test_the_readme_shows_the_real_report(clone, capsys):
    (command,) = re.findall(r"mla-adapt (.*)", block("README.md", "sh"))
    assert main(shlex.split(command)) == 0
    said, shown = (re.sub(r"error \S+,", "", each) for each in (capsys.readouterr().out, block("README.md", "text")))
    assert said == shown


def test_the_readme_adapts_the_same_policy_on_windows():
    windows, unix = (re.findall(r"mla-adapt (.*)", block("README.md", shell)) for shell in ("bat", "sh"))
    assert [command.replace("\\", "/") for command in windows] == unix


def test_the_commands_of_the_command_line_page_run(clone):
    commands = block("docs/command-line.md", "sh").splitlines()
    assert [main(shlex.split(command)[1:]) for command in commands] == [0, 0]


def test_the_python_example_runs(clone, capsys):
    exec(block("docs/python.md", "python"), {})
    assert "takes 2" in capsys.readouterr().out
    assert [path.name for path in Path().glob("*.onnx")] == ["Car.onnx"]


def test_the_python_page_has_every_public_name_and_report_field():
    public_fields = (*fields(mlagents_bridge.AdaptReport), *fields(mlagents_bridge.Finding))
    names = {*mlagents_bridge.__all__, *(field.name for field in public_fields if field.name[0] != "_")} - {
        "__version__"
    }
    assert names - set(re.findall(r"`(\w+)`", text("docs/python.md"))) == set()


def test_the_handedness_spec_does_what_its_table_says(tmp_path):
    mlagents_bridge.adapt(echo(6), tmp_path / "out.onnx", yaml.safe_load(block("docs/acts-differently.md", "yaml")))
    x, y, z = 1, 2, 3
    assert run(tmp_path / "out.onnx", obs_0=[[x, y, z] * 2])["continuous_actions"].tolist() == [[z, -x, y, -z, x, -y]]


def test_the_example_operator_is_the_real_one():
    real = re.sub(r' *""".*"""\n', "", text("mlagents_bridge/compiler/operators/activations.py"))
    assert block("docs/architecture.md", "python") in real


@each_page
def test_commands_need_no_unix_shell(page):
    """Windows' cmd has no single quotes, and does not continue a line after a backslash."""
    prose = text(page).replace(block("README.md", "sh"), "")  # the README has its own commands for Windows
    commands = re.findall(r"(?:^[ $]*|`)((?:mla-adapt|pip|python|pytest) [^`\n]*)", prose, re.M)
    assert [command for command in commands if "'" in command or command.endswith("\\")] == []


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", text(page), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]
