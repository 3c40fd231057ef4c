"""The pages about `check` are held to the code."""

import re
import shlex
from pathlib import Path

from mlagents_bridge.cli import main
from mlagents_bridge.codes import CODES
from mlagents_bridge.unity import contract
from mlagents_bridge.unity.engines import ENGINES

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_table_of_engines_is_complete():
    assert all(f"| {engine.ml_agents} | {engine.name} | `{engine.family}` |" in page("check.md") for engine in ENGINES)


def test_unitys_messages_lead_to_real_codes():
    tables = page("inspector-messages.md").split("## In the Inspector")[1]
    last_cells = re.findall(r"\| ([^|]*) \|$", tables, re.MULTILINE)
    named = {code for cell in last_cells for code in re.findall(r"`([^`]+)`", cell)}
    assert len(named) > 30
    assert named <= {code for group in CODES.values() for code in group}


def test_the_contract_page_has_every_name():
    names = [value for key, value in vars(contract).items() if key.isupper() and isinstance(value, str)]
    assert [name for name in names if not re.search(f"`{name}0?`", page("contract.md"))] == []


def test_the_example_prints_what_the_page_shows(monkeypatch, capsys):
    command, shown = re.search(
        r"```console\n\$ mla-adapt (.*?)\n(.*?)\.\.\.\n```", page("check.md"), re.DOTALL
    ).groups()
    monkeypatch.chdir(ROOT)
    assert main(shlex.split(command)) == 1
    assert shown in capsys.readouterr().out.replace("\\", "/")
