"""The tutorial's commands run, and write the script that it shows."""

import re
import shutil
from pathlib import Path

from mlagents_bridge.cli import main

ROOT = Path(__file__).parents[1]


def blocks(language, page="docs/tutorial.md"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def test_the_tutorial_installs_as_the_readme_does():
    assert blocks("bat", "README.md")[0].startswith(blocks("bat")[0])


def test_the_commands_write_the_script_that_is_shown(clone, capsys):
    for command in "".join(blocks("bat")[1:]).splitlines():
        program, *words = command.replace("\\", "/").split()
        if program == "copy":
            shutil.copy(*words)
        elif program == "notepad":
            Path(*words).write_text(*blocks("yaml"), newline="\r\n")
        else:
            assert program == ".venv/Scripts/mla-adapt" and main(words) == 0
    report, script = capsys.readouterr().out, Path("CarAgent.cs").read_text(encoding="utf-8-sig")
    assert "Assumed" in report and "warning" not in report
    shown, filled = blocks("csharp")
    kept = [*shown.splitlines(), *re.findall(r"public override .*|ReportProblems\(\);", filled)]
    assert [line for line in kept if line not in script] == []
