"""Short, real training runs under VecNormalize that save their files as people do. Needs Stable-Baselines3."""

import gymnasium
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

STEPS = 192


class Run:
    """Each method leaves NAME.zip and NAME_vecnormalize.pkl in `folder`, or the files of CheckpointCallback."""

    def __init__(self, folder, algorithm, envs=1, frames=1, seed=0, normalize=True):
        self.folder, self.algorithm, self.envs, self.frames, self.seed = folder, algorithm, envs, frames, seed
        off_policy = issubclass(algorithm, OffPolicyAlgorithm)
        options = {"buffer_size": 500, "train_freq": 32} if off_policy else {"n_steps": 32}
        env = self.env(envs, normalize=normalize)
        self.model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=seed, device="cpu", **options)

    def env(self, envs, saved=None, normalize=True, training=True):
        name = "CartPole-v1" if "DQN" in self.algorithm.__name__ else "Pendulum-v1"
        env = make_vec_env(lambda: gymnasium.make(name, max_episode_steps=40), envs, seed=self.seed)
        if normalize:
            env = VecNormalize.load(saved, env) if saved else VecNormalize(env)
            env.training = training
        return VecFrameStack(env, self.frames) if self.frames > 1 else env

    def save(self, name, zip_file=True, statistics=True):
        if zip_file:
            self.model.save(self.folder / f"{name}.zip")
        if statistics:
            self.model.get_vec_normalize_env().save(self.folder / f"{name}_vecnormalize.pkl")
        return self

    def learn(self, name=None, steps=STEPS, **options):
        """With a name, pairs are saved along the way: by CheckpointCallback, at each evaluation, and at the end."""
        callbacks = []
        if name:
            every, on_eval = 48 // self.envs, _Saver(self, f"{name}-evaluated")
            callbacks = [
                CheckpointCallback(every, str(self.folder), name, save_vecnormalize=True),
                EvalCallback(self.env(1, training=False), None, on_eval, n_eval_episodes=1, eval_freq=every, verbose=0),
            ]
        self.model.learn(steps, callbacks, **options)
        return self.save(name) if name else self

    def resume(self, name, fresh=False, training=True):
        env = self.env(self.envs, None if fresh else self.folder / f"{name}_vecnormalize.pkl", training=training)
        self.model = self.algorithm.load(self.folder / f"{name}.zip", env, device="cpu")
        return self

    def evaluate(self):
        self.model.get_vec_normalize_env().training = False
        evaluate_policy(self.model, self.model.get_env(), 1)
        return self


class _Saver(BaseCallback):
    def __init__(self, run, name):
        super().__init__()
        self.run, self.name = run, name

    def _on_step(self):
        self.run.save(f"{self.name}-{self.num_timesteps}")
        return True


def true_pairs(folder, algorithm, envs=1, frames=1):
    run = Run(folder, algorithm, envs, frames).learn("first")
    run.learn("again")
    run.evaluate().save("frozen-and-evaluated")
    run.resume("first").save("loaded").learn("continued", reset_num_timesteps=False)
    run.resume("first").learn("recounted")
    run.resume("first", fresh=True).learn("fresh", reset_num_timesteps=False)
    run.resume("first", training=False).learn("frozen")
    return sorted(folder.glob("*.zip"))
