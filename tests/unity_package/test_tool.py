"""The Editor's C# starts real processes, and reads what the real tool prints."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AWKWARD = [
    *["two words", "", " ", 'say "hi"', '"', "it's", "C:\\My Models\\", "end\\\\", 'a\\"b', 'a\\\\" b', "\\\\host\\x"],
    *["R&D & echo no", "%PATH%", "$HOME `x`", "a|b>c^", "*.onnx", "-x", "--json", "Zoë 模型 🤖", "a\tb", "line\\\n"],
]
ECHO = """import json, sys
sys.stderr.write("progress" * 20_000)
print(json.dumps({"ok": True, "findings": [{"level": "note", "code": "x", "message": m} for m in sys.argv[1:]]}))
"""


@pytest.fixture
def tool(tmp_path):
    """`mla-adapt`, in a folder with an awkward name."""
    path = tmp_path / "my venv & ü" / "mla-adapt"
    path.parent.mkdir()
    start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from mlagents_bridge.__main__ import run; run()"
    path.write_text(f"#!{sys.executable}\n{start}\n")
    path.chmod(0o755)
    return path


def test_every_argument_reaches_the_process_unchanged(ask, tmp_path):
    draw = random.Random(0)
    words = AWKWARD + ["".join(draw.choices('\\\\"" a%', k=draw.randrange(8))) for _ in range(200)]
    said = ask(program=sys.executable, words=["-c", ECHO, *words], folder=tmp_path)
    assert said == [f"Note: [x] {word}" for word in words]


@pytest.mark.parametrize("policy", ["-a & b %TEMP% é.onnx", "check"])
def test_adapting_writes_the_model_and_shows_what_was_assumed(ask, tool, tmp_path, policy):
    shutil.copy(ROOT / "examples" / "ppo.onnx", tmp_path / policy)
    shutil.copy(ROOT / "specs" / "continuous.yaml", tmp_path / "-spec 1.yaml")
    words = [policy, "-模型.onnx", ' "-spec 1.yaml"', "", "", ""]
    wrote, assumed, baked_in = ask(program=f'"{tool}"', adapt=True, words=words, folder=tmp_path)
    assert wrote.startswith("Note: Wrote -模型.onnx. It acts like the policy in 32 test decisions (largest error ")
    assert "," not in wrote and (tmp_path / "-模型.onnx").exists()
    assert assumed.startswith("Note: Assumed.") and "\n- The action bounds in training were -1..1." in assumed
    assert baked_in.endswith("\n- Step after the network: clip to -1..1.")


def test_the_agent_is_passed_on_and_a_refusal_is_shown(ask, tool, tmp_path):
    agent = ROOT / "unity_sample" / "Models" / "CartPole.onnx"
    words = [ROOT / "examples" / "ppo.onnx", "Car.onnx", "continuous.yaml", "", agent, "-CartPole"]
    (error,) = ask(program=tool, adapt=True, words=words, folder=tmp_path)
    assert error.startswith("Error: [action-size] the agent CartPole") and not (tmp_path / "Car.onnx").exists()


def test_the_decisions_of_the_real_tool_are_read_and_do_not_pass_unplayed(ask, tool, tmp_path):
    shutil.copy(ROOT / "unity_sample" / "Models" / "CartPole.onnx", tmp_path / "-pole.onnx")
    said = ask(program=tool, test=True, words=["-pole.onnx"], folder=tmp_path)
    assert said[-1] == "Failed: 164 of 164 decisions gave no actions. See the Console."


@pytest.mark.parametrize(("program", "cause"), [("no-mla-adapt", ""), ("", "empty"), ("tool.BAT", "batch file")])
def test_a_missing_tool_gets_the_commands_of_the_readme(ask, tmp_path, program, cause):
    (error,) = ask(program=program, words=[], folder=tmp_path)
    assert error.startswith(f'Error: "{program}" could not be started') and cause in error and "Program field" in error
    assert "\n".join(error.split("\n")[2:4]) + "\n" in (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("import sys; sys.exit('no module named é')", "status 1 and gave no report"),
        ("print('[1, 2]')", "status 0 and gave no report"),
        ("""print('{"ok": true, "findings": []}'); raise SystemExit(3)""", "status 3"),
    ],
)
def test_another_program_is_no_success(ask, tmp_path, code, shown):
    (error,) = ask(program=sys.executable, words=["-c", code], folder=tmp_path)
    assert error.startswith("Error: ") and shown in error and error.endswith("é") == ("é" in code)


def test_the_caller_does_not_wait_and_can_stop_the_tool(ask, tmp_path):
    words = ["-c", "import time; time.sleep(200); open('finished', 'w')"]
    was_done, error = ask(program=sys.executable, words=words, folder=tmp_path, cancel=True)
    assert was_done == "False" and error.startswith("Error: ") and not (tmp_path / "finished").exists()


def test_a_damaged_report_is_an_error_and_no_exception(ask):
    findings = [{"level": "note", "code": "a", "message": 'b\n"\\é'}]
    report = {"ok": True, "findings": findings, "out": "x", "largest_error": 1e-7, "decisions_compared": 3}
    whole, draw = json.dumps(report | {"continuous": 1, "recording": None}), random.Random(0)
    cut = [whole[:end] for end in range(len(whole))] + ["[" * 100_000, whole + "}"]
    changed = [whole[:at] + draw.choice('"\\{}[],:u0 ') + whole[at + 1 :] for at in [*range(len(whole))] * 5]
    said = ask(outputs=[whole, *cut, *changed])
    assert said[: len(cut) + 1] == ["True"] + ["False"] * len(cut) and len(said) == 1 + len(cut) + len(changed)
