"""Every command and example in docs/frameworks runs, and writes a model that passes `check`."""

import re
import shlex
import textwrap
import warnings
from pathlib import Path

import pytest

import mlagents_bridge
from mlagents_bridge.cli import main
from tests.sources import saving, skrl_runs, trainers
from tests.sources.mlagents_runs import Run
from tests.sources.test_gym_wrapper import linear_policy
from tests.sources.test_other_trainers import save_cleanrl_dqn, save_stable_baselines_2
from tests.sources.test_state_dict import mlp

PAGES = Path(__file__).parents[2] / "docs" / "frameworks"


def rl_games(folder):
    weights, params, _ = trainers.rl_games()
    trainers.save_rl_games(folder / "runs" / "Ant", weights, {"train": {"params": params}})


def rsl_rl(folder):
    trainers.save_rsl_rl(folder / "logs" / "go2", *trainers.rsl_rl()[:2])
    trainers.save_rsl_rl(folder / "legged", trainers.rsl_rl("2")[0], None)


def skrl(folder):
    pytest.importorskip("torch")
    skrl_runs.save_for_the_docs(folder)


def brax(folder):
    pytest.importorskip("tensorstore")
    saving.save_orbax(folder / "checkpoints" / "000001000", trainers.brax()[:2], trainers.brax_config())
    trainers.save_brax(folder / "params.pkl", *trainers.brax()[:2], {})


def state_dict(folder):
    saving.save_old_torch(folder / "checkpoint_actor.pth", mlp("fc1", "fc2", "fc3"))
    saving.save_torch(folder / "agent.pt", mlp("critic.0", "critic.2") | mlp("actor_mean.0", "actor_mean.2"))


def ml_agents(folder):
    Run([(8,)]).save(folder / "results" / "run1")
    Run([(3, 84, 84), (4,)]).save(folder / "results" / "run2", name="Camera/checkpoint.pt")


def unity_gym_wrapper(folder):
    (folder / "wrapped.onnx").write_bytes(linear_policy({"obs": (7,)}, 6, "logits")[0].SerializeToString())


def other_trainers(folder):
    save_cleanrl_dqn(folder / "dqn.cleanrl_model")
    save_stable_baselines_2(folder / "model.zip")
    pytest.importorskip("stable_baselines3")
    from gymnasium import spaces
    from stable_baselines3.common.vec_env import VecNormalize

    from tests.sources.environments import environment

    VecNormalize(environment(spaces.Box(-9, 9, (8,)))).save(folder / "vecnormalize.pkl")


def pytorch(folder):
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.jit.script(torch.nn.Linear(6, 4)).save(folder / "policy.pt")


def stable_baselines3(folder):
    pytest.importorskip("sb3_contrib")
    from gymnasium import spaces
    from stable_baselines3 import SAC
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    from tests.sources.environments import environment, make

    make(SAC, environment()).save(folder / "model.zip")
    keyed = spaces.Dict({"velocity": spaces.Box(-1, 1, (5,)), "goal": spaces.Discrete(4)})
    make(SAC, environment(keyed), "MultiInputPolicy").save(folder / "robot.zip")
    env = VecNormalize(VecFrameStack(environment(), 4))
    make(SAC, env).save(folder / "stacked.zip")
    (folder / "stats").mkdir()
    env.save(folder / "stats" / "final.pkl")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", sorted(PAGES.glob("*.md")), ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    globals()[page.stem.replace("-", "_")](tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    assert blocks
    for language, text in blocks:
        if language == "yaml":
            Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
            continue
        if language == "py":  # it needs a library that the tests do not install
            compile(textwrap.dedent(text), page.name, "exec")
            continue
        before = set(tmp_path.rglob("*.onnx"))
        if language == "python":
            exec(text, {"__name__": "example"})
        else:
            assert main(shlex.split(text)[1:]) == 0
        written = set(tmp_path.rglob("*.onnx")) - before
        assert len(written) >= len(set(re.findall(r"[A-Z][\w{}-]*\.onnx", text)))
        assert written or "torch.save(" in text
        for path in written:
            assert mlagents_bridge.check(path).ok
            path.unlink()
