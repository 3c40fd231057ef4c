"""The sample's C# dynamics against Gymnasium's. Needs the .NET SDK; `.ci/csharp` installs one."""

from pathlib import Path

import numpy as np
import pytest

from tests.csharp import compiled, dotnet

gymnasium = pytest.importorskip("gymnasium")
HERE = Path(__file__).parent
SOURCES = [HERE / "Replay.cs", HERE.parents[1] / "unity_sample" / "Runtime" / "CartPoleDynamics.cs"]


@pytest.fixture
def replay(tmp_path):
    program = compiled(tmp_path, *SOURCES)
    return lambda lines: np.loadtxt(dotnet(program, feed="\n".join(lines)))


def episode(seed):
    """Lines for the C# program, and Gymnasium's state after each. Odd seeds lean on purpose, and leave the track."""
    env, random = gymnasium.make("CartPole-v1").unwrapped, np.random.default_rng(seed)
    env.reset(seed=seed)
    lines, states = ["reset " + " ".join(map(str, np.random.default_rng(seed).random(4)))], [[*env.state, False]]
    lean = random.choice([-0.15, 0.15])
    while not states[-1][-1]:
        action = int(env.state[2] + 0.2 * env.state[3] > lean) if seed % 2 else int(random.integers(2))
        failed = env.step(action)[2]
        lines.append(str(action))
        states.append([*env.state, failed])
    return lines, states


def test_the_dynamics_follow_gymnasium_from_reset_to_failure(replay):
    episodes = [episode(seed) for seed in range(20)]
    expected = np.concatenate([states for _, states in episodes])
    last = expected[expected[:, -1] == 1]
    assert last[:, 0].min() < -2.4 < 2.4 < last[:, 0].max() and last[:, 2].min() < -0.2 < 0.2 < last[:, 2].max()
    np.testing.assert_allclose(replay([line for lines, _ in episodes for line in lines]), expected, rtol=0, atol=1e-6)
