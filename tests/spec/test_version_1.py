import math
from pathlib import Path

import pytest

from mlagents_bridge.spec.loader import load_spec, parse_spec
from mlagents_bridge.spec.model import Agent, Checkpoint, Continuous, Discrete, Feed, GymWrapper, Selection, Spec
from mlagents_bridge.spec.steps import Clip, History, Normalize, Offset, Reorder, Rescale, Scale, Simple
from mlagents_bridge.spec.writer import flow, spec_to_dict
from tests.spec.saved_statistics import JOINTS

FIRST, SECOND = (Path(__file__).parent / "fixtures" / "version_1.yaml").read_text().split("---\n")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "vecnormalize.pkl").write_bytes(JOINTS)
    return tmp_path


def test_every_key_keeps_its_meaning(folder):
    image = (Scale((255,)), Simple("flip_vertical"), History(4), Simple("channels_last"))
    normalized = (Normalize((0, 1), (2,), 5), Normalize((1,), (2, 3)), Normalize((1, 2), (2, 3), 10))
    joined = (
        Selection("action_masks"),
        Selection("epsilon"),
        Feed((Selection("previous_action"),), (History(2, "first"),)),
        Feed(constant=(1, 2)),
        Feed((Selection("obs_1", 0, 2),), (Offset((1, -1)), Reorder((1, 0)), *normalized, Simple("sigmoid"))),
    )
    squashed = (Simple("tanh"), Clip((-1, 0), (1, math.inf)), Rescale((-2,), (2,)))
    means = (Selection("53"), Selection("out", 0, 1))
    assert parse_spec(FIRST, folder=folder) == Spec(
        target="barracuda",
        agent=Agent(((3, 4, 4), (8,), (5, 2)), 2, (3, 2)),
        inputs={
            "pixels": Feed((Selection("obs_0"),), image),
            "007": Feed((Selection("obs_1", None, 7),)),
            "entities": Feed((Selection("obs_2"),), (Simple("barracuda_buffer"),)),
            "joined": Feed(joined),
            "episode_starts": Feed(constant=(0,)),
        },
        memory={"h_in": Selection("h_out")},
        episode_start=Selection("obs_1", 7),
        sample=True,
        continuous=Continuous(means, None, Selection("54"), squashed, (Selection("greedy"),)),
        discrete=Discrete((Selection("move"), Selection("fire")), "logits", flattened=True),
        checkpoint=Checkpoint(folder / "params" / "agent.yaml", "elu", False, "state"),
        gym_wrapper=GymWrapper(True, True, True, True),
    )


def test_the_other_forms_keep_their_meaning(folder):
    assert parse_spec(SECOND, folder=folder) == Spec(
        agent_file=folder / "Assets" / "Ball.prefab",
        continuous=Continuous(std=(0.5, 0.1)),
        discrete=Discrete(),
        checkpoint=Checkpoint(normalize=folder / "vecnormalize.pkl"),
        gym_wrapper=GymWrapper(),
    )


@pytest.mark.parametrize("text", [FIRST, SECOND], ids=["first", "second"])
def test_every_key_is_written_back(folder, text):
    spec = parse_spec(text, folder=folder)
    assert load_spec(spec_to_dict(spec)) == parse_spec(flow(spec)) == spec
