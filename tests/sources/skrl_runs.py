"""skrl's checkpoints and settings, without skrl, and the actions that they should give."""

import numpy as np

from tests.sources.saving import save_torch, save_yaml

SEEN = np.random.default_rng(0).normal(0, 6, (12, 5)).astype("f4")
SCALER = {
    "running_mean": np.array([1.0, -2, 0, 3, 0.5]),
    "running_variance": np.array([4.0, 0.25, 1, 9, 16]),
    "current_count": np.array(50.0),
}
SCALED = np.clip((SEEN - SCALER["running_mean"]) / np.sqrt(SCALER["running_variance"]), -5, 5)
LOG_STD = np.array([-1, 0, 3], "f4")


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def linear(name, inputs, outputs):
    draw = np.random.default_rng([inputs, outputs]).normal
    return {
        f"{name}.weight": draw(0, 0.5, (outputs, inputs)).astype("f4"),
        f"{name}.bias": draw(0, 1, outputs).astype("f4"),
    }


def through(x, outputs):
    """What `linear` of these sizes computes."""
    weight, bias = linear("", x.shape[1], outputs).values()
    return x @ weight.T + bias


def output(x=SCALED):
    return through(elu(through(x, 8)), 3)


def run(names=("net_container.0", "policy_layer"), kind="GaussianMixin", scaler="observation_preprocessor", **policy):
    """The checkpoint and the settings of an agent that gives `output()`."""
    weights = {"log_std_parameter": LOG_STD} if "Gaussian" in kind else {}
    weights |= linear(names[0], 5, 8) | linear(names[1], 8, 3)
    is_shared = not names[1].startswith("net")
    if is_shared:
        weights |= linear("value_net.0" if names[1] == "mean_net.0" else "value_layer", 8, 1)
    network = [{"name": "net", "input": "OBSERVATIONS", "layers": [8], "activations": "elu"}]
    model = {"class": kind} | ({} if "hiddens" in policy else {"network": network, "output": "ACTIONS"}) | policy
    models = {"separate": not is_shared, "policy": model, "value": {"class": "DeterministicMixin"}}
    content = {"policy": weights, "value": weights, "optimizer": {"state": {}}, scaler: SCALER}
    return content, {"models": models, "agent": {"class": "PPO", scaler: "RunningStandardScaler"}}


def save(folder, content, settings, name="best_agent.pt"):
    if settings:
        save_yaml(folder / "params" / "agent.yaml", settings)
    return save_torch(folder / "checkpoints" / name, content)


def save_for_the_docs(folder):
    import torch

    content, settings = run(clip_actions=True)
    save(folder / "logs" / "ant", content, settings)
    save(folder / "logs" / "team", {"cart": content, "pendulum": content}, settings)
    own = run(("net.0", "mean_layer"))[0]
    parts = ("policy", "observation_preprocessor")
    (folder / "own").mkdir()
    tensors = {part: {name: torch.tensor(array) for name, array in own[part].items()} for part in parts}
    torch.save(tensors, folder / "own" / "best_agent.pt")
