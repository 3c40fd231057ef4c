"""The report as text and as a page, `strict`, and what a recording changes in them."""

import os
from html.parser import HTMLParser

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from mlagents_bridge.cli import main
from tests.models import mlp, parse, run

PLAIN = {"actions": {"continuous": {"from": "action"}}}
MARKUP = '<script>alert("&amp;")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.append(dict(attrs))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def recording(folder, then=lambda actions: actions):
    observations = np.random.default_rng(0).normal(0, 2, (300, 4)).astype("f4")
    np.savez(folder / "play.npz", obs_0=observations, continuous=then(run(mlp(), obs=observations)["action"]))
    return folder / "play.npz"


def test_the_command_prints_the_text_of_the_report(tmp_path, out, capsys):
    (tmp_path / "in.onnx").write_bytes(mlp().SerializeToString())
    assert main([str(tmp_path / "in.onnx"), str(out), "--spec", "continuous"]) == 0
    assert capsys.readouterr().out == f"{adapt(tmp_path / 'in.onnx', out, 'continuous')}\n"


def test_the_wiring_has_a_row_for_each_part_and_step(out):
    joints = {"from": ["obs_0[1:2]", "obs_0[0:1]"], "then": [{"scale": 2}, {"offset": 1}]}
    spec = {"agent": {"sensors": [[4]]}, "inputs": {"obs": {"from": [joints, "obs_0[2:4]"], "then": ["tanh"]}}, **PLAIN}
    report = adapt(mlp(), out, spec)
    assert str(report).split("Wiring\n")[1].split("\n\n")[0].splitlines() == [
        "  From                      Steps       To",
        "  obs_0[1:2]                            part 1.1",
        "  obs_0[0:1]                            part 1.2",
        "  parts 1.1 to 1.2, joined  scale by 2",
        "                            add 1       part 1",
        "  obs_0[2:4]                            part 2",
        '  parts 1 to 2, joined      tanh        input "obs"',
        '  output "action"                       continuous actions',
    ]
    assert report.inputs == {"obs": "(obs_0[1:2] + obs_0[0:1] -> scale by 2 -> add 1) + obs_0[2:4] -> tanh"}
    assert report.baked_in == ('Steps before the input "obs": scale by 2, add 1, tanh.',)


def test_a_missing_normaliser_is_assumed_only_where_there_is_none(out):
    def assumes(policy, spec=PLAIN):
        return any("did not normalise obs_0" in line for line in adapt(policy, out, spec).assumed)

    inside = "(float[N,2] obs) => (float[N,2] action) { x = Sub(obs, mean)  action = MatMul(x, w) }"
    step = {"normalize": {"mean": 1, "std": 2}}
    assert assumes(mlp())
    assert not assumes(parse(inside, mean=(2,), w=(2, 2)))
    assert not assumes(mlp(), {"inputs": {"obs": {"from": "obs_0", "then": [step]}}, **PLAIN})
    assert adapt(out, out.with_name("again.onnx")).findings == ()


def test_strict_refuses_a_warning_and_allows_a_note(out):
    with pytest.raises(BridgeError, match=r"warning \[clip-changes-actions\]") as refusal:
        adapt(mlp(), out, "continuous", strict=True)
    assert (refusal.value.code, out.exists()) == ("strict", False)
    assert adapt(mlp(), out, PLAIN, strict=True).findings and out.exists()


def test_a_recording_settles_what_was_only_guessed(tmp_path, out):
    played = recording(tmp_path, lambda actions: actions.clip(-1, 1))
    assert adapt(mlp(), out, "continuous").checked_against == "network"
    report = adapt(mlp(), out, "continuous", against=played, strict=True)
    assert (report.checked_against, report.recording["decisions"], report.findings) == ("recording", 300, ())
    assert "Checked against a recording\n  - The model repeats the 300 decisions of play.npz" in str(report)


def test_a_recording_of_one_decision_settles_nothing(tmp_path, out):
    np.savez(tmp_path / "one.npz", **{key: value[:1] for key, value in np.load(recording(tmp_path, np.tanh)).items()})
    spec = {"actions": {"continuous": {"then": ["tanh"]}}}
    assert adapt(mlp(), out, spec, against=tmp_path / "one.npz").assumed == adapt(mlp(), out, spec).assumed != ()


def test_the_page_is_written_after_a_mismatch_and_plots_each_action(tmp_path, out):
    played = recording(tmp_path, lambda actions: actions * [1, 3])
    with pytest.raises(BridgeError) as refusal:
        adapt(mlp(), out, PLAIN, against=played, html=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert not out.exists() and "was not written" in page.text and str(refusal.value) in page.text
    assert "does not repeat" in page.text and "repeats the 300" not in page.text
    assert "action 0 agrees in all 300" in page.text and "action 1 differs in 300 of 300" in page.text
    marked = [bool(each["d"]) for each in page.attributes if each.get("class") == "dots wrong"]
    assert marked == [False, False, True, True]


def test_a_strict_refusal_writes_the_page_too(tmp_path, out):
    with pytest.raises(BridgeError):
        adapt(mlp(), out, "continuous", strict=True, html=tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert "error [strict]" in text and text.count("[clip-changes-actions]") == 1


def test_names_stay_text_and_the_page_loads_nothing(tmp_path, out):
    policy = mlp()
    policy.graph.input[0].name = policy.graph.node[0].input[0] = policy.producer_name = MARKUP
    adapt(policy, out, "continuous", html=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert f'input "{MARKUP}"' in page.text and "clip to -1..1" in page.text
    assert "script" not in page.tags and not any({"src", "href"} & set(each) for each in page.attributes)


@pytest.mark.parametrize("name", ["in.onnx", "out.onnx", "report", "missing/report.html"])
def test_a_bad_name_for_the_page_is_refused_before_anything_is_written(tmp_path, out, name):
    (tmp_path / "in.onnx").write_bytes(mlp().SerializeToString())
    with pytest.raises(BridgeError, match="cannot be written"):
        adapt(tmp_path / "in.onnx", out, PLAIN, html=tmp_path / name)
    assert (os.listdir(tmp_path), (tmp_path / "in.onnx").read_bytes()) == (["in.onnx"], mlp().SerializeToString())


def test_a_page_that_fails_at_the_last_moment_does_not_disown_the_model(tmp_path, out, monkeypatch):
    def replace(old, new, real=os.replace):
        if new.suffix == ".html":
            raise PermissionError
        real(old, new)

    monkeypatch.setattr(os, "replace", replace)
    last = adapt(mlp(), out, PLAIN, html=tmp_path / "report.html").findings[-1]
    assert (last.level, last.code, os.listdir(tmp_path)) == ("warning", "cannot-write", ["out.onnx"])
    assert "Nothing was changed" not in last.message
