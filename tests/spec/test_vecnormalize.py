import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import given

from mlagents_bridge.errors import BridgeError, SpecError
from mlagents_bridge.spec.loader import parse_spec
from mlagents_bridge.spec.steps import Normalize
from tests.mutations import damaged
from tests.spec.saved_statistics import JOINTS, moments, statistics

SAVED = (Normalize((1, 2), (2, 3), 10),)


def steps_from(folder, data, settings="", name="x"):
    (folder / "v.pkl").write_bytes(data)
    text = f"inputs: {{{name}: {{from: obs_0, then: [{{normalize: {{file: v.pkl, {settings}}}}}]}}}}"
    return parse_spec(text, "a.yaml", folder).inputs[name].then


@pytest.mark.parametrize(
    ("data", "settings", "expected"),
    [
        (statistics(), "", SAVED),
        (statistics(), "clip: 3", (Normalize((1, 2), (2, 3), 3),)),
        (statistics(clip_obs=np.inf), "", (Normalize((1, 2), (2, 3)),)),
        (statistics(norm_obs=False), "", ()),
        (JOINTS, "key: joints", SAVED),
        (JOINTS, "key: camera", ()),
        (statistics({"only": moments([1, 2], [3, 8])}, keys=["only"]), "", SAVED),
    ],
    ids=["plain", "own clip", "no clip", "switched off", "key", "key left alone", "one key"],
)
def test_the_step_is_what_training_did(tmp_path, data, settings, expected):
    assert steps_from(tmp_path, data, settings) == expected


def test_an_input_named_like_a_key_needs_no_key(tmp_path):
    assert steps_from(tmp_path, JOINTS, name="joints") == SAVED


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        (JOINTS, "", 'Set key to one of: "joints", "camera"'),
        (JOINTS, "key: joint", 'no observation "joint"'),
        (statistics(), "key: joints", "Remove key"),
        (statistics(moments([np.nan], [1])), "", "NaN"),
        (statistics(moments([0], [0]), epsilon=0), "", "variance of zero"),
        (statistics(moments([0, 0], [1])), "", "does not hold the statistics"),
        (pickle.dumps({"mean": 0}), "", "does not hold the statistics"),
        (statistics()[:100], "", "cut short"),
        (b"", "", "empty"),
        (b"version https://git-lfs.github.com/spec/v1", "", "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_statistics_name_the_line_and_the_cause(tmp_path, data, settings, cause):
    with pytest.raises(SpecError, match=rf"^a\.yaml:1: v\.pkl .*{cause}"):
        steps_from(tmp_path, data, settings)


@given(data=damaged(JOINTS))
def test_mutated_statistics_give_usable_numbers_or_a_refusal(tmp_path, data):
    with contextlib.suppress(BridgeError):
        for step in steps_from(tmp_path, data, "key: joints"):
            assert np.isfinite(step.mean + step.std).all() and min(step.std) > 0


def test_it_agrees_with_stable_baselines3(tmp_path):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    gymnasium = pytest.importorskip("gymnasium")
    env = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]), clip_obs=2, epsilon=1e-3)
    env.seed(0)
    env.reset()
    for _ in range(20):
        env.step(np.ones((1, 1)))
    env.save(tmp_path / "saved.pkl")
    (step,) = steps_from(tmp_path, (tmp_path / "saved.pkl").read_bytes())
    obs = np.linspace(-3, 3, 30).reshape(10, 3)
    assert np.clip((obs - step.mean) / step.std, -step.clip, step.clip) == pytest.approx(env.normalize_obs(obs))
