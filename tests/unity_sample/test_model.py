"""The committed model. If it is out of date, run the `mla-adapt` command in unity_sample/README.md."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml

import mlagents_bridge
from mlagents_bridge.cli import main
from mlagents_bridge.playing import play
from mlagents_bridge.playing.model_runner import AgentModel, DecisionBatch, ModelRunner

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "unity_sample"
MODEL = SAMPLE / "Models" / "CartPole.onnx"


def test_it_acts_like_the_result_of_the_readme_command(tmp_path, monkeypatch):
    (line,) = re.findall(r"^ +mla-adapt (.*)$", (SAMPLE / "README.md").read_text(), re.M)
    source, written, *options = shlex.split(line)
    monkeypatch.chdir(ROOT)
    assert ROOT / written == MODEL
    assert main([source, str(tmp_path / "fresh.onnx"), *options]) == 0

    random, chosen = np.random.default_rng(0), []
    seen = np.concatenate([random.normal(0, 0.01, (30, 64, 2)), random.random((30, 64, 1)) < 0.2], axis=2)
    for path in (MODEL, tmp_path / "fresh.onnx"):
        policy = AgentModel(path, deterministic=False)
        memory, actions = np.zeros((64, policy.memory_size)), []
        for observations in seen:
            decision, memory = policy.run(DecisionBatch([observations], np.ones((64, 2)), memory, np.zeros((64, 0))))
            actions.append(decision.discrete)
        chosen.append(actions)
    assert np.array_equal(*chosen) and 0.2 < np.mean(chosen) < 0.8


def test_it_fits_the_agent_and_passes_the_check():
    agent, policy = (SAMPLE / "Runtime" / "CartPoleAgent.cs").read_text(), AgentModel(MODEL, deterministic=False)
    sizes = {name: int(size) for name, size in re.findall(r"const int (\w+) = (\d+);", agent)}
    assert policy.sensors == ((sizes["ObservationSize"],),) == ((agent.count("sensor.AddObservation("),),)
    assert (policy.continuous, policy.branches) == (0, (sizes["ActionCount"],))
    assert mlagents_bridge.check(MODEL).ok


def test_it_balances_the_pole_without_velocities():
    gymnasium = pytest.importorskip("gymnasium")

    class PositionAndAngle(gymnasium.ObservationWrapper):
        def observation(self, observation):
            return observation[[0, 2]]

    env = PositionAndAngle(gymnasium.make("CartPole-v1"))
    env.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    assert play(MODEL, env, episodes=5, episode_start="obs_0[2:3]").returns == (500,) * 5


def first_actions(model, earlier_episode):
    """Of 64 agents that pause before an episode, as the sample's do."""
    brain, agents, allowed = ModelRunner(AgentModel(model, deterministic=False), 0), range(64), np.ones((64, 2))
    start = np.concatenate([np.random.default_rng(0).uniform(-0.05, 0.05, (64, 2)), np.ones((64, 1))], axis=1)
    if earlier_episode:
        brain.decide(agents, [start], allowed)
        brain.decide([], [start[:0]], allowed[:0], ended=agents)
    return brain.decide(agents, [start], allowed).discrete.tolist(), [finding.code for finding in brain.findings]


def test_the_flag_keeps_one_episode_out_of_the_next(tmp_path):
    spec = yaml.safe_load((SAMPLE / "Training~" / "cartpole.yaml").read_text())
    del spec["episode_start"]
    mlagents_bridge.adapt(SAMPLE / "Training~" / "policy.onnx", tmp_path / "leaky.onnx", spec=spec)
    clean, _ = first_actions(MODEL, earlier_episode=False)

    assert first_actions(MODEL, earlier_episode=True) == (clean, [])
    leaked, codes = first_actions(tmp_path / "leaky.onnx", earlier_episode=True)
    assert leaked != clean and codes == ["memory-leak"]
