"""A mismatch that steps after the network explain gets the line that mends it."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from mlagents_bridge.spec.steps import Clip
from mlagents_bridge.spec.writer import flow
from mlagents_bridge.verify.recording.action_steps import fit_steps
from tests.models import echo, normal
from tests.verify.recording.recorded import against, network, refused, steps

RAW = 2 * normal(200, 3).astype(float)
CHAINS = {
    "[]": lambda x: x,
    "[{clip: [-2, 2]}]": lambda x: x.clip(-2, 2),
    "[{clip: [0, .inf]}]": lambda x: x.clip(0),
    "[{clip: [[-1, 0, -3], [1, 2, 0.5]]}]": lambda x: x.clip([-1, 0, -3], [1, 2, 0.5]),
    "[{scale: [1, -1, 1]}]": lambda x: x * [1, -1, 1],
    "[{scale: 1000}]": lambda x: x * 1000,
    "[{scale: 0.001}]": lambda x: x / 1000,
    "[tanh, {scale: 0.4}]": lambda x: np.tanh(x) * 0.4,
    "[sigmoid]": lambda x: 1 / (1 + np.exp(-x)),
    "[{clip: [-1, 1]}, {rescale: [0, [1, 5, 255]]}]": lambda x: (x.clip(-1, 1) + 1) / 2 * [1, 5, 255],
    "[{reorder: [2, 0]}]": lambda x: x[:, [2, 0]],
    "[{reorder: [2, 0, 1]}, {scale: 0.25}, {offset: [0.8, 0, -1.5]}]": lambda x: (x / 4 + [0, -1.5, 0.8])[:, [2, 0, 1]],
}


def fitted(raw, recorded, stated=()):
    with np.errstate(all="ignore"):
        chain = fit_steps(raw, recorded.astype("f4").astype(float), stated)
    return None if chain is None else flow(chain)


@pytest.mark.parametrize("line", CHAINS)
def test_the_steps_are_found_as_a_person_would_write_them(line):
    assert fitted(RAW, CHAINS[line](RAW)) == line


def test_coarse_arithmetic_leaves_the_numbers_round():
    assert fitted(RAW, (RAW * (1 + 3e-4 * normal(200, 3, seed=1))).clip(-1, 1) * 3) in (
        "[{scale: 3}, {clip: [-3, 3]}]",
        "[{clip: [-1, 1]}, {scale: 3}]",
    )


def test_an_action_that_is_always_at_a_bound_follows_the_others():
    raw = np.c_[RAW[:, :2], 5 + RAW[:, 2] ** 2]
    assert fitted(raw, raw.clip(-1, 1)) == "[{clip: [-1, 1]}]"


def test_a_clip_that_the_recording_does_not_reach_is_kept():
    assert fitted(RAW, RAW / 2, (Clip((-100,), (100,)),)) == "[{clip: [-100, 100]}, {scale: 0.5}]"


@pytest.mark.parametrize("recorded", [np.ones_like(RAW), RAW[::-1], RAW**3, RAW.round()])
def test_nothing_is_made_up(recorded):
    assert fitted(RAW, recorded) is None


@pytest.mark.parametrize(
    ("stated", "recorded"),
    [
        ([{"clip": [-1, 1]}], network().clip(-1.2, 1.2)),
        (["tanh"], network()),
        ([{"scale": 3}], np.tanh(network())[..., [1, 2, 0]] * [2, 0.5, 1] + 0.125),
    ],
)
def test_the_printed_lines_are_a_spec_that_passes(tmp_path, stated, recorded):
    said = refused(tmp_path, steps(*stated), continuous=recorded)
    spec = yaml.safe_load(re.search(r"^actions:\n.*\n.*", said, re.M)[0])
    assert against(tmp_path, spec, continuous=recorded).recording["decisions"] == 200


def test_a_recording_of_fewer_actions_gets_a_reorder(tmp_path):
    recorded = network()[..., [2, 0]]
    assert "then: [{reorder: [2, 0]}]" in refused(tmp_path, code="bad-recording", continuous=recorded)
    assert against(tmp_path, steps({"reorder": [2, 0]}), continuous=recorded).continuous == 2


def test_the_manual_shows_the_real_message(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "recording.md").read_text(encoding="utf-8")
    obs = np.linspace(0.5, 3, 500)[:, None]
    said = refused(tmp_path, policy=echo(1), obs_0=obs, continuous=2 * obs)
    assert said.replace("\n", "\n  ") in page


def test_steps_that_mend_only_some_decisions_are_not_printed(tmp_path):
    recorded = network() * 2
    recorded[7, 1, 0] += 0.02
    assert "then:" not in refused(tmp_path, continuous=recorded)
