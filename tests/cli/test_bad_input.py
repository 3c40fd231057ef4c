"""Bad input, and files as people save them, through the command itself."""

import ctypes
import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from mlagents_bridge.cli import main
from tests.graph.small_models import WEIGHTS, doubling_functions, nested_ifs, policy, save, save_split
from tests.links import symlink
from tests.models import parse
from tests.spec.saved_statistics import moments, statistics

GOOD = policy().SerializeToString()
SPEC = """\
# Café: normalised, then clipped
inputs:
  obs: {from: obs_0, then: [{normalize: {file: stats/vec é.pkl, epsilon: 0.00000001}}]}
actions:
  continuous: {from: action, then: [{clip: [-0.5, 0.5]}]}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.onnx").write_bytes(GOOD)
    Path("out.onnx").write_bytes(b"the model that worked")
    return tmp_path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refusal(capsys):
    """Run the command, see that it refuses and changes nothing, and give its message."""

    def run(source="in.onnx", out="out.onnx", spec="continuous", status=1):
        before = contents()
        assert main([source, out, "--spec", spec]) == status
        assert contents() == before
        return " ".join(capsys.readouterr().err.split())

    return run


def command(*words, env=None, **options):
    full = [sys.executable, "-m", "mlagents_bridge", *words]
    paths = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "PYTHONPATH": paths, **(env or {})}
    return subprocess.run(full, capture_output=True, check=False, env=environment, **options)


BAD_MODELS = {
    "empty": ("a.onnx", b"", "empty"),
    "truncated": ("a.onnx", GOOD[:-40], "cut short"),
    "lfs": ("a.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
    "html": ("a.onnx", b"<!DOCTYPE html><html></html>", "web page"),
    "nn": ("a.nn", b"\x10\0\0\0\0\0\0\0\1\0\0\0", "Barracuda"),
    "sentis": ("a.sentis", b"\x90\x03\0\0\x14\0\0\0", "Sentis"),
    "side file": ("a.onnx.data", WEIGHTS.tobytes(), "side file"),
    "nan": ("a.onnx", policy(np.where(WEIGHTS == 1, np.nan, WEIGHTS)).SerializeToString(), "NaN"),
    "text": ("a.onnx", SPEC.encode(), "text file"),
    "picture": ("a.onnx", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not an ONNX model"),
}


@pytest.mark.parametrize("case", BAD_MODELS)
def test_a_bad_model_names_its_cause(refusal, case):
    name, data, cause = BAD_MODELS[case]
    Path(name).write_bytes(data)
    assert cause in refusal(name)


def test_a_missing_model_is_named(refusal):
    assert "absent.onnx" in refusal("absent.onnx")


def test_a_renamed_side_file_is_pointed_out(refusal, folder):
    save_split(folder).rename("ball.onnx")
    Path("policy.onnx.data").rename("ball.onnx.data")
    message = refusal("ball.onnx")
    assert "policy.onnx.data" in message and "ball.onnx.data" in message


def test_a_missing_side_file_is_named(refusal, folder):
    save_split(folder)
    Path("policy.onnx.data").unlink()
    assert "policy.onnx.data" in refusal("policy.onnx")


@pytest.mark.parametrize("location", ["../policy.onnx.data", "{folder}/policy.onnx.data", "link.data"])
def test_weights_are_read_only_from_the_models_folder(refusal, folder, location):
    Path("inner").mkdir()
    symlink(folder / "policy.onnx.data", Path("inner/link.data"))
    save_split(folder, location.format(folder=folder)).rename("inner/policy.onnx")
    assert "outside" in refusal("inner/policy.onnx")


def test_every_operator_that_cannot_be_compiled_is_listed_with_its_node(refusal):
    model = parse("(float[N,4] obs) => (float[N,4] y) { a = my.Mystery(obs)  b = my.Riddle(obs)  y = Add(a, b) }")
    model.opset_import.add(domain="my", version=1)
    for node, name in zip(model.graph.node, ("first node", "second node", "sum"), strict=True):
        node.name = name
    message = refusal(save(model, Path("a.onnx")).name)
    assert all(word in message for word in ("Mystery", "first node", "Riddle", "second node"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("actions: {continuous: {}}\nagent: {sensors: [[9]]}", "9 values"),
        ("actions: {continuous: {}}\nagent: {continuous: 3}", "3 continuous"),
        ("actions:\n  continuous: {from: acton}", '"action"'),
        ("inputs:\n  state: obs_0", '"obs"'),
        ("actions:\n  continuous: {then: [{scale: [1, 2, 3]}]}", "3 "),
        ("actions:\n  continuous: {std: 0}", "above zero"),
        ("actions:\n\tsample: false", "tab"),
        ("target: any\ntarget: sentis", "twice"),
        ("actions:\n  continous: {}", '"continuous"'),
        ("actions:\n  continuous: {then: [{clip: [1, -1]}]}", "crossed"),
        ("inputs:\n  obs: {from: obs_0, then: [{normalize: {mean: 0, std: 0}}]}", "above zero"),
    ],
)
def test_a_bad_spec_names_its_line(refusal, text, cause):
    Path("ball.yaml").write_text(text)
    message = refusal(spec="ball.yaml")
    assert "ball.yaml:2:" in message and cause in message


def looping(trips):
    body = "body = step (int64 i, bool c, float[1,4] h) => (bool d, float[1,4] g) { d = Identity(c)  g = Tanh(h) }"
    text = f"(float[1,4] obs) => (float[1,4] y) {{ y = Loop<{body}>(trips, go, obs) }}"
    return parse(text, trips=np.array(trips), go=np.array(True)).SerializeToString()


def widening(copies):
    text = "(float[1,4] obs) => (float[1,4] y) { wide = Expand(obs, shape)  y = ReduceMax<axes=[0]>(wide) }"
    return parse(text, 17, shape=np.array([copies, 4])).SerializeToString()


ALIASES = "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(12))
OVER_A_LIMIT = {
    "file size": ("in.onnx", None),
    "nodes": ("in.onnx", doubling_functions(30).SerializeToString()),
    "loop trips": ("in.onnx", looping(10**9)),
    "tensor elements": ("in.onnx", widening(2**31)),
    "nesting": ("in.onnx", nested_ifs(100).SerializeToString()),
    "aliases": ("ball.yaml", ALIASES.encode()),
    "frames": ("ball.yaml", b"inputs: {obs: {from: obs_0, then: [{history: 1000000000}]}}"),
    "sensors": ("ball.yaml", b"agent: {sensors: [[8], [3, 100000, 100000]]}\ninputs: {obs: obs_0}"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("case", OVER_A_LIMIT)
@pytest.mark.slow
def test_past_a_limit_the_command_refuses_within_2_gib(case):
    import resource

    name, data = OVER_A_LIMIT[case]
    Path("ball.yaml").write_text("actions: {continuous: {}}")
    with Path(name).open("wb") as file:
        file.write(data) if data else file.truncate(3 * 1024**3)  # a hole, which takes no room on the disk
    done = command(
        *("in.onnx", "out.onnx", "--spec", "ball.yaml"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 1024**3,) * 2),
    )
    Path(name).unlink()
    assert (done.returncode, Path("out.onnx").read_bytes()) == (1, b"the model that worked")
    assert b"[over-limit]" in done.stderr


@pytest.mark.parametrize("out", ["policy.onnx", "link.onnx", "policy.onnx.data", "ball.yaml"])
def test_no_input_is_overwritten(refusal, folder, out):
    symlink(save_split(folder), Path("link.onnx"))
    Path("ball.yaml").write_text("actions: {continuous: {}}")
    assert "Give the output" in refusal("policy.onnx", out, "ball.yaml")


@pytest.mark.parametrize(("out", "cause"), [(".", "folder"), ("a/b.onnx", "does not exist"), ("out.onnx", "read-only")])
def test_a_bad_destination_names_its_cause(refusal, out, cause):
    Path("out.onnx").chmod(0o444)
    assert cause in refusal(out=out)


def obey_permissions():
    """Root writes anywhere, unless it gives up the capability to (PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions")
def test_a_read_only_folder_is_named(folder):
    before = contents()
    folder.chmod(0o555)
    try:
        done = command("in.onnx", "out.onnx", "--spec", "continuous", preexec_fn=obey_permissions)
    finally:
        folder.chmod(0o755)
    assert (done.returncode, contents()) == (1, before)
    assert b"folder is read-only" in done.stderr


def test_a_full_disk_is_named(refusal, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert "disk is full" in refusal()


def test_a_write_that_the_system_stops_half_way_leaves_nothing():
    resource = pytest.importorskip("resource")
    before = contents()
    done = command(
        *("in.onnx", "out.onnx", "--spec", "continuous"),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert (done.returncode, contents()) == (1, before)
    assert b"too large" in done.stderr


def test_ctrl_c_while_writing_is_named(refusal, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert "Ctrl-C" in refusal(status=130)


def test_a_refusal_as_json_is_one_object(capsys):
    Path("a.onnx").touch()
    assert main(["a.onnx", "out.onnx", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert (result["ok"], result["findings"][0]["code"]) == (False, "bad-model")


def adapted(home, spec_bytes, names=("in.onnx", "out.onnx", "ball.yaml")):
    source, out, spec = (Path(home) / name for name in names)
    Path(home, "stats").mkdir(parents=True)
    Path(home, "stats", "vec é.pkl").write_bytes(statistics(moments(np.arange(8) / 8, np.arange(8) / 4 + 1)))
    source.write_bytes(GOOD)
    spec.write_bytes(spec_bytes)
    assert main([str(source), str(out), "--spec", str(spec)]) == 0
    return out.read_bytes()


SAVED = {
    "crlf": SPEC.replace("\n", "\r\n").encode(),
    "byte-order mark": SPEC.encode("utf-8-sig"),
    "powershell": SPEC.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": SPEC.encode("cp1252"),
    "exponent": SPEC.replace("0.00000001", "1e-8").encode(),
    "backslash": SPEC.replace("stats/vec é.pkl", r"stats\vec é.pkl").encode(),
    "quoted backslash": SPEC.replace("stats/vec é.pkl", r'"stats\vec é.pkl"').encode(),
    "more lines": f"\n\n# moved down\n{SPEC}".encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_the_spec_was_saved_the_model_is_the_same(how):
    assert adapted("saved", SAVED[how]) == adapted("clean", SPEC.encode())


def test_paths_leave_no_mark_on_the_model():
    names = ("entraîné (2).onnx", "球 [final].onnx", "my spec.yml")
    assert adapted("Mes modèles/50% #1", SPEC.encode(), names) == adapted("clean", SPEC.encode())


@pytest.mark.parametrize(("encoding", "spec", "status"), [("ascii", "{}", 0), ("cp437", "inputs: {速: obs_0}", 1)])
def test_names_stay_plain_text_on_a_console_that_is_not_utf_8(encoding, spec, status):
    model = policy()
    model.graph.input[0].name = model.graph.node[0].input[0] = "観測\x1b[2J\nerror"
    save(model, Path("球.onnx"))
    Path("a.yaml").write_text(spec, encoding="utf-8")
    done = command("球.onnx", "出.onnx", "--spec", "a.yaml", env={"PYTHONIOENCODING": encoding})
    shown = (done.stdout + done.stderr).decode(encoding)
    assert done.returncode == status, shown
    assert r"\x1b[2J\nerror" in shown and "\x1b" not in shown and "Traceback" not in shown


def test_names_stay_plain_text_in_a_generated_spec(capsys):
    name = "x\ntarget: sentis #\x1b[2J: {é}"
    model = policy()
    model.producer_name = model.graph.input[0].name = model.graph.node[0].input[0] = name
    assert main(["inspect", save(model, Path("a.onnx")).name]) == 0
    text = capsys.readouterr().out
    assert "\x1b" not in text and yaml.safe_load(text).get("target") != "sentis"
    assert list(yaml.safe_load(text)["inputs"]) == [name]


def test_the_output_holds_nothing_of_the_machine_that_exported_the_source():
    model, secret = policy(), 'File "/home/someone/train.py", line 7'
    model.doc_string = model.graph.doc_string = model.graph.name = model.graph.initializer[0].doc_string = secret
    model.metadata_props.add(key="stack_trace", value=secret)
    model.graph.node[0].doc_string = model.graph.node[0].name = secret
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = secret
    assert main([save(model, Path("someone.onnx")).name, "out.onnx", "--spec", "continuous"]) == 0
    assert b"someone" not in Path("out.onnx").read_bytes()


def test_two_runs_give_the_same_bytes_and_leave_the_source_alone():
    for seed in "12":
        done = command("in.onnx", f"{seed}.onnx", "--spec", "continuous", env={"PYTHONHASHSEED": seed})
        assert done.returncode == 0, done.stderr
    assert Path("1.onnx").read_bytes() == Path("2.onnx").read_bytes()
    assert Path("in.onnx").read_bytes() == GOOD
