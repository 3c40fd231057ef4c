"""Train PPO to balance a pole without seeing velocities, and export it as policy.onnx, beside this file.

Needs stable-baselines3 and onnxscript. The policy sees the last three positions and angles, so it needs memory.
"""

from pathlib import Path

import gymnasium
import numpy as np
import onnx
import torch
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

FRAMES = 3
SECONDS_PER_STEP = 0.02


def make_env() -> gymnasium.Env:
    """Each wrapper has its counterpart in Unity: the first in CartPoleAgent.cs, the others in cartpole.yaml."""
    position_and_angle = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    env = TransformObservation(gymnasium.make("CartPole-v1"), lambda state: state[[0, 2]], position_and_angle)
    return FlattenObservation(FrameStackObservation(env, FRAMES, padding_type="reset"))


class Motion(BaseFeaturesExtractor):
    """The newest frame, and the rates of change between frames. Frames differ too little to learn from as they are."""

    def __init__(self, observation_space: gymnasium.spaces.Box) -> None:
        super().__init__(observation_space, features_dim=2 * FRAMES)
        self.register_buffer("weights", torch.tensor([1.0, 10.0]))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        rates = (frames[:, 2:] - frames[:, :-2]) / SECONDS_PER_STEP
        return torch.cat([frames[:, -2:] * self.weights, rates], dim=1)


class Logits(torch.nn.Module):
    """The scores of pushing left and pushing right."""

    def __init__(self, policy: torch.nn.Module) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        features = self.policy.extract_features(frames)
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(features))


def train() -> PPO:
    env = make_vec_env(make_env, n_envs=8, seed=0)
    settings = {"features_extractor_class": Motion}
    model = PPO("MlpPolicy", env, n_steps=256, batch_size=256, learning_rate=1e-3, policy_kwargs=settings, seed=0)
    return model.learn(100_000)


def export(model: PPO, path: Path) -> None:
    proto = torch.onnx.export(
        Logits(model.policy).eval(),
        (torch.zeros(1, 2 * FRAMES),),
        input_names=["frames"],
        output_names=["logits"],
        verbose=False,
    ).model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    onnx.save(proto, path)


if __name__ == "__main__":
    torch.set_num_threads(1)
    trained = train()
    mean, std = evaluate_policy(trained, make_vec_env(make_env, seed=1), n_eval_episodes=20)
    print(f"Return over 20 episodes: {mean:.1f} +- {std:.1f}")
    export(trained, Path(__file__).with_name("policy.onnx"))
