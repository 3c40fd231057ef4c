"""With the memory and the actions' outputs, kind and spread taken out of the specs, nothing may come out wrong."""

import contextlib
import io
import re
import runpy
import shutil
from pathlib import Path
from subprocess import CompletedProcess
from types import SimpleNamespace

import yaml

from mlagents_bridge.cli import main

DOCS = Path(__file__).parents[2] / "docs" / "verification.md"


class Refusal(Exception):
    pass


def read_spec(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def stripped(spec):
    spec.pop("memory", None)
    for kind in ("continuous", "discrete"):
        for key in ("from", "kind", "std", "log_std"):
            spec["actions"].get(kind, {}).pop(key, None)
    return spec


def run_stripped(command, **_):
    """Stands in for accept.py's call of `mla-adapt`: the same command in this process, with less in its spec."""
    _, source, out, _, spec, *flags = command
    for statistics in spec.parent.glob("*.pkl"):
        shutil.copyfile(statistics, out.with_name(statistics.name))
    short = out.with_name("spec.yaml")
    short.write_text(yaml.safe_dump(stripped(read_spec(spec)), sort_keys=False))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        status = main([str(source), str(out), "--spec", str(short), *flags])
    if status:
        assert (status, out.exists()) == (1, False)
        assert "[open-choice]" in said.getvalue() or "[no-spread]" in said.getvalue(), said.getvalue()
        raise Refusal
    return CompletedProcess(command, status, "", "")


def test_most_stripped_specs_pass_and_the_rest_are_refused(shared, tmp_path):
    """accept.py judges the greedy actions, and with --sample the distribution of those that are drawn."""
    accept = runpy.run_path(str(shared / "accept.py"))["accept"]
    accept.__globals__["subprocess"] = SimpleNamespace(run=run_stripped)
    passed, refused, wrong = [], [], {}
    for spec in sorted(shared.glob("*/*/spec.yaml")):
        target = "sentis" if any(len(shape) == 2 for shape in read_spec(spec)["agent"]["sensors"]) else "any"
        try:
            accept(
                spec.parent, SimpleNamespace(source="policy.onnx", command="-", runner=[], target=target), tmp_path, []
            )
            passed.append(spec.parent.name)
        except Refusal:
            refused.append(spec.parent.name)
        except Exception as error:
            wrong[spec.parent.name] = repr(error)
    total = len(passed) + len(refused)
    assert wrong == {}
    assert total >= 91
    assert len(passed) >= 0.7 * total, refused

    documented, of = map(int, re.search(r"(\d+) of (\d+) pass", DOCS.read_text()).groups())
    assert total != of or len(passed) == documented, refused
