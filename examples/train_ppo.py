"""Train PPO on MountainCarContinuous-v0 and export it as ppo.onnx, beside this file.

Needs stable-baselines3 and onnxscript. Nothing here knows about Unity: this is the file that people start from.
"""

from pathlib import Path

import gymnasium
import onnx
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

TASK = "MountainCarContinuous-v0"


class Standardise(BaseFeaturesExtractor):
    """Positions are twenty times larger than velocities. Evening them out in the network keeps that in the export."""

    def __init__(self, observation_space: gymnasium.spaces.Box) -> None:
        super().__init__(observation_space, features_dim=2)
        self.register_buffer("centre", torch.tensor([-0.5, 0.0]))
        self.register_buffer("spread", torch.tensor([0.3, 0.015]))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return (observations - self.centre) / self.spread


class Greedy(torch.nn.Module):
    """The policy's own three outputs, without exploration noise."""

    def __init__(self, policy: torch.nn.Module) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, obs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.policy(obs, deterministic=True)


def train() -> PPO:
    # gSDE holds its noise for a while, which rocks the car up the hill. Independent noise rarely gets there.
    settings = {"features_extractor_class": Standardise, "log_std_init": -1.0}
    env = make_vec_env(TASK, n_envs=8, seed=0)
    model = PPO("MlpPolicy", env, n_steps=256, batch_size=256, use_sde=True, policy_kwargs=settings, seed=0)
    return model.learn(100_000)


def export(model: PPO, path: Path) -> None:
    torch.distributions.Distribution.set_default_validate_args(False)  # the exporter cannot trace these checks
    proto = torch.onnx.export(
        Greedy(model.policy).eval(),
        (torch.zeros(1, 2),),
        input_names=["obs"],
        output_names=["action", "value", "log_prob"],
        verbose=False,
    ).model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    onnx.save(proto, path)


if __name__ == "__main__":
    torch.set_num_threads(1)
    trained = train()
    mean, std = evaluate_policy(trained, make_vec_env(TASK, seed=1), n_eval_episodes=20)
    print(f"Return over 20 episodes: {mean:.1f} +- {std:.1f}")
    export(trained, Path(__file__).with_name("ppo.onnx"))
