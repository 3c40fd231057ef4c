"""Play in an open environment of mlagents-envs. It is used through its methods, so the package is not imported."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..agents.behavior_spec import behavior_from_spec, images_come_last, without_team
from ..errors import AgentError
from ..report import Finding
from ..text import quoted
from .brain import Brain
from .policy import Policy, describe_actions, describe_shapes
from .scores import MAX_STEPS, PlayReport, Tally

_SEARCH_STEPS = 100  # a behavior is unknown until one of its agents asks for a decision


def play_in_unity(brain: Brain, env: Any, tally: Tally, behavior: str | None) -> PlayReport:
    env.reset()
    behavior = _find_behavior(env, brain.policy, behavior)
    channels_last: dict[str, bool] = {}  # for each team that is played
    idle = 0
    while True:
        before = (tally.decisions, tally.finished)
        for name in _named(env, behavior):
            if name not in channels_last:
                _require_fit(env, name, brain.policy)
                channels_last[name] = images_come_last(env.behavior_specs[name])
            _answer(brain, env, name, channels_last[name], tally)
        if tally.complete:
            return tally.report(*_findings(env, list(channels_last)), *brain.findings)
        idle = idle + 1 if (tally.decisions, tally.finished) == before else 0
        if idle > max(tally.max_steps, MAX_STEPS):
            raise AgentError(
                f"After {tally.finished} episodes, an agent of {quoted(behavior)} stopped asking for decisions, and "
                f"the scene went on for {idle} steps. Make sure that each agent ends its episode and begins another.",
                "bad-environment",
            )
        env.step()


def _answer(brain: Brain, env: Any, name: str, channels_last: bool, tally: Tally) -> None:
    """Count one step's rewards, and give the agents that asked their actions."""
    deciding, ending = env.get_steps(name)
    agents, ended = deciding.agent_id.tolist(), ending.agent_id.tolist()
    for agent, reward in zip(ended, ending.reward.tolist(), strict=True):
        tally.rewarded(agent, reward)
        tally.ended(agent)
    for agent, reward in zip(agents, deciding.reward.tolist(), strict=True):
        tally.asked(agent, reward)
    if not agents and not ended:
        return
    observations = [np.moveaxis(obs, 3, 1) if channels_last and obs.ndim == 4 else obs for obs in deciding.obs]
    allowed = np.ones((len(agents), sum(brain.policy.branches)), np.float32)
    if deciding.action_mask is not None:
        allowed -= np.concatenate(deciding.action_mask, axis=1)  # in Python, true means forbidden
    actions = brain.decide(agents, observations, allowed, ended)
    answer = env.behavior_specs[name].action_spec.empty_action(len(agents))
    answer.add_continuous(actions.continuous)
    answer.add_discrete(actions.discrete)
    env.set_actions(name, answer)


def _named(env: Any, behavior: str) -> list[str]:
    """A name without "?team=" stands for every team, as teams share a model in Unity."""
    return [name for name in env.behavior_specs if behavior in (name, without_team(name))]


def _find_behavior(env: Any, policy: Policy, wanted: str | None) -> str:
    """The behavior that was asked for, or the only one that the model fits."""
    for _ in range(_SEARCH_STEPS):
        if wanted is not None and _named(env, wanted):
            return wanted
        fitting = sorted({without_team(name) for name in env.behavior_specs if not _misfit(env, name, policy)})
        if wanted is None and len(fitting) == 1:
            return fitting[0]
        if wanted is None and fitting:
            listed = ", ".join(map(quoted, fitting))
            raise AgentError(
                f"{policy.name} fits several behaviors: {listed}. Choose with --behavior.", "which-behavior"
            )
        env.step()
    if wanted is None and env.behavior_specs:
        raise _mismatch([_misfit(env, name, policy) for name in env.behavior_specs])
    listed = ", ".join(map(quoted, env.behavior_specs)) or "none"
    raise AgentError(
        f"No agent{'' if wanted is None else ' of ' + quoted(wanted)} asked for a decision in {_SEARCH_STEPS} steps. "
        f"The behaviors that did: {listed}. An agent needs Behavior Type set to Default, and a Decision Requester.",
        "no-behavior",
    )


def _misfit(env: Any, name: str, policy: Policy) -> str:
    """How the behavior differs from the model. Empty if it does not."""
    agent = behavior_from_spec(name, env.behavior_specs[name])
    shapes = tuple(sensor.shape for sensor in agent.sensors)
    if shapes != policy.sensors:
        return (
            f"{policy.name} has the sensors {describe_shapes(policy.sensors)}, but {quoted(agent.name)} has "
            f"{describe_shapes(shapes)} ({', '.join(quoted(sensor.name) for sensor in agent.sensors)})."
        )
    if (agent.continuous, agent.branches) != (policy.continuous, policy.branches):
        return (
            f"The actions of {policy.name} are {describe_actions(policy.continuous, policy.branches)}, but "
            f"{quoted(agent.name)} takes {describe_actions(agent.continuous, agent.branches)}."
        )
    return ""


def _require_fit(env: Any, name: str, policy: Policy) -> None:
    if difference := _misfit(env, name, policy):
        raise _mismatch([difference])


def _mismatch(differences: list[str]) -> AgentError:
    advice = "Change the agent, or adapt the policy again with --agent and the agent's prefab or scene."
    return AgentError("\n".join([*dict.fromkeys(differences), advice]), "environment-mismatch")


def _findings(env: Any, played: list[str]) -> list[Finding]:
    findings = list(behavior_from_spec(played[0], env.behavior_specs[played[0]]).findings)
    if others := [quoted(name) for name in env.behavior_specs if name not in played]:
        message = (
            f"The agents of {', '.join(others)} got zeros as their actions. "
            "To have them play their own model, set their Behavior Type to Inference Only."
        )
        findings.append(Finding("warning", "other-behaviors", message))
    return findings
