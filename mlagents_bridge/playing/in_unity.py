"""Play in an open environment of mlagents-envs. Only its methods are used, so the package is not imported."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..agents.behavior_spec import behavior_from_spec, images_come_last, without_team
from ..errors import AgentError
from ..report import Finding, warning
from ..text import listed, quoted
from .model_runner import AgentModel, ModelRunner, describe_actions, describe_shapes
from .scores import MAX_STEPS, EpisodeCounter, PlayReport

_SEARCH_STEPS = 100  # a behavior is unknown until one of its agents asks for a decision


def play_in_unity(runner: ModelRunner, env: Any, counter: EpisodeCounter, behavior: str | None) -> PlayReport:
    env.reset()
    behavior = _find_behavior(env, runner.model, behavior)
    channels_last: dict[str, bool] = {}  # for each team that is played
    idle = 0
    while True:
        before = (counter.decisions, counter.finished)
        for name in _named(env, behavior):
            if name not in channels_last:
                if difference := _misfit(env, name, runner.model):
                    raise _mismatch(runner.model, [difference])
                channels_last[name] = images_come_last(env.behavior_specs[name])
            _answer(runner, env, name, channels_last[name], counter)
        if counter.complete:
            return counter.report(*_findings(env, list(channels_last)), *runner.findings)
        idle = idle + 1 if (counter.decisions, counter.finished) == before else 0
        if idle > max(counter.max_steps, MAX_STEPS):
            raise AgentError(
                f"After {counter.finished} episodes, an agent stopped asking for decisions for {idle} steps.",
                "bad-environment",
                place=quoted(behavior),
                fix="Make sure that each agent ends its episode and begins another.",
            )
        env.step()


def _answer(runner: ModelRunner, env: Any, name: str, channels_last: bool, counter: EpisodeCounter) -> None:
    """Count one step's rewards, and give the agents that asked their actions."""
    deciding, ending = env.get_steps(name)
    agents, ended = deciding.agent_id.tolist(), ending.agent_id.tolist()
    for agent, reward in zip(ended, ending.reward.tolist(), strict=True):
        counter.rewarded(agent, reward)
        counter.ended(agent)
    for agent, reward in zip(agents, deciding.reward.tolist(), strict=True):
        counter.asked(agent, reward)
    if not agents and not ended:
        return
    observations = [np.moveaxis(obs, 3, 1) if channels_last and obs.ndim == 4 else obs for obs in deciding.obs]
    allowed = np.ones((len(agents), sum(runner.model.branches)), np.float32)
    if deciding.action_mask is not None:
        allowed -= np.concatenate(deciding.action_mask, axis=1)  # in Python, true means forbidden
    actions = runner.decide(agents, observations, allowed, ended)
    answer = env.behavior_specs[name].action_spec.empty_action(len(agents))
    answer.add_continuous(actions.continuous)
    answer.add_discrete(actions.discrete)
    env.set_actions(name, answer)


def _named(env: Any, behavior: str) -> list[str]:
    """A name without "?team=" stands for every team, as teams share a model in Unity."""
    return [name for name in env.behavior_specs if behavior in (name, without_team(name))]


def _find_behavior(env: Any, model: AgentModel, wanted: str | None) -> str:
    """The behavior that was asked for, or the only one that the model fits."""
    for _ in range(_SEARCH_STEPS):
        if wanted is not None and _named(env, wanted):
            return wanted
        fitting = sorted({without_team(name) for name in env.behavior_specs if not _misfit(env, name, model)})
        if wanted is None and len(fitting) == 1:
            return fitting[0]
        if wanted is None and fitting:
            problem = f"{model.name} fits several behaviors: {listed(fitting, len(fitting))}."
            raise AgentError(problem, "which-behavior", place=model.name, fix="Choose one with --behavior.")
        env.step()
    if wanted is None and env.behavior_specs:
        raise _mismatch(model, [_misfit(env, name, model) for name in env.behavior_specs])
    raise AgentError(
        f"No agent{'' if wanted is None else ' of ' + quoted(wanted)} asked for a decision in {_SEARCH_STEPS} steps. "
        f"The behaviors that did ask are: {listed(env.behavior_specs)}.",
        "no-behavior",
        fix="An agent needs Behavior Type set to Default, and a Decision Requester.",
    )


def _misfit(env: Any, name: str, model: AgentModel) -> str:
    """Say how the behavior differs from the model. The text is empty if they fit."""
    agent = behavior_from_spec(name, env.behavior_specs[name])
    shapes = tuple(sensor.shape for sensor in agent.sensors)
    if shapes != model.sensors:
        return (
            f"{model.name} has the sensors {describe_shapes(model.sensors)}, but {quoted(agent.name)} has "
            f"{describe_shapes(shapes)} ({', '.join(quoted(sensor.name) for sensor in agent.sensors)})."
        )
    if (agent.continuous, agent.branches) != (model.continuous, model.branches):
        return (
            f"{model.name} has the actions {describe_actions(model.continuous, model.branches)}, but "
            f"{quoted(agent.name)} takes {describe_actions(agent.continuous, agent.branches)}."
        )
    return ""


def _mismatch(model: AgentModel, differences: list[str]) -> AgentError:
    fix = "Change the agent, or adapt the policy again with --agent and the agent's prefab or scene."
    return AgentError("\n".join(dict.fromkeys(differences)), "environment-mismatch", place=model.name, fix=fix)


def _findings(env: Any, played: list[str]) -> list[Finding]:
    findings = list(behavior_from_spec(played[0], env.behavior_specs[played[0]]).findings)
    if others := [quoted(name) for name in env.behavior_specs if name not in played]:
        problem = f"The agents of {', '.join(others)} got zeros as their actions."
        fix = "To have them play their own model, set their Behavior Type to Inference Only."
        findings.append(warning("other-behaviors", problem, fix=fix))
    return findings
