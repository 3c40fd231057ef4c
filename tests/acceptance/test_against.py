"""Each export repeats its own recording. With steps taken out of its spec, no wrong result is written."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from mlagents_bridge import BridgeError, adapt
from tests.models import play


@pytest.fixture
def cases(shared, monkeypatch):
    """Each name and spec, in the case's own folder."""

    def each():
        for path in sorted([*shared.glob("corpus/*/spec.yaml"), *shared.glob("public/*/spec.yaml")]):
            monkeypatch.chdir(path.parent)
            yield path.parent.name, yaml.safe_load(path.read_text(encoding="utf-8"))

    return each()


def adapted(spec, out, against="expected.npz"):
    has_buffer = any(len(shape) == 2 for shape in spec["agent"]["sensors"])
    return adapt("policy.onnx", out, spec, target="sentis" if has_buffer else "any", against=against)


def refusal(spec, out):
    """The error, or None after making sure that the written model is right, without the product's own replay."""
    out.unlink(missing_ok=True)
    try:
        adapted(spec, out)
    except BridgeError as error:
        assert not out.exists()
        return error
    expected = dict(np.load("expected.npz"))
    given = [key for key in expected if key.startswith("obs_") or key == "action_masks"]
    played = play(out, [{key: expected[key][step] for key in given} for step in range(len(expected["obs_0"]))])
    for kind in {"continuous", "discrete"} & set(expected):
        actions = [outputs[f"deterministic_{kind}_actions"] for outputs in played]
        np.testing.assert_allclose(actions, expected[kind], rtol=2e-4, atol=2e-4, err_msg=str(Path.cwd()))
    return None


def lists_of_steps(part):
    if isinstance(part, dict) and part.get("then"):
        yield part["then"]
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from lists_of_steps(inner)


def with_fewer_steps(spec, key):
    """The spec without any of the steps under `key`, and then without each one of several."""
    places = [(i, j) for i, steps in enumerate(lists_of_steps(spec.get(key))) for j in range(len(steps))]
    for dropped in [places] * bool(places) + [[place] for place in places] * (len(places) > 1):
        fewer = copy.deepcopy(spec)
        lists = list(lists_of_steps(fewer[key]))
        for i, j in reversed(dropped):
            del lists[i][j]
        yield fewer


def test_every_export_repeats_its_recording_and_hardly_any_draws_a_warning(cases, tmp_path):
    reports = {name: adapted(spec, tmp_path / "out.onnx") for name, spec in cases}
    assert len(reports) >= 91
    assert {report.checked_against for report in reports.values()} == {"recording"}
    warned = {
        name: codes
        for name, report in reports.items()
        if (codes := {one.code for one in report.findings if one.level == "warning"} - {"memory-leak"})
    }
    print("warned:", warned)
    assert len(warned) <= 2, warned


def test_no_wrong_result_is_written_without_the_input_steps(cases, tmp_path):
    errors = [refusal(fewer, tmp_path / "out.onnx") for _, spec in cases for fewer in with_fewer_steps(spec, "inputs")]
    mismatches = [error for error in errors if error and error.code == "recording-mismatch"]
    print(f"{len(errors)} specs, {sum(map(bool, errors))} refused, {len(mismatches)} by the recording")
    assert len(mismatches) >= 20
    assert [str(error) for error in mismatches if "then: [" in error.fix] == []


def test_dropped_action_steps_are_refused_with_a_line_that_makes_the_spec_pass(cases, tmp_path):
    out, harmless, mended, unexplained = tmp_path / "out.onnx", 0, 0, {}
    for name, spec in cases:
        for fewer in with_fewer_steps(spec, "actions"):
            if (error := refusal(fewer, out)) is None:
                harmless += 1
            elif line := re.search(r"^ *then: .*", error.fix, re.M):
                fewer["actions"]["continuous"] |= yaml.safe_load(line[0])
                assert refusal(fewer, out) is None, name
                mended += 1
            else:
                unexplained[name] = str(error)
    print(f"{harmless} still right, {mended} mended, {len(unexplained)} refused without a line")
    assert unexplained == {}
    assert mended >= 30
