"""A stand-in for Unity's side of the ML-Agents protocol: a gRPC client that plays back a script of steps.

A step is a list of rows, and a row is one agent's message, from `row`. The script repeats until Python says quit.
Run as a program, it is a build: `stand_in.py SCRIPT.json --mlagents-port N`.
"""

import base64
import itertools
import json
import sys
import threading
import uuid
from pathlib import Path

import grpc
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub

UNREAD_SIDE_CHANNEL = uuid.UUID(int=1).bytes_le + bytes(4)


def sensor(values, shape=None, name="VectorSensor", properties=(), png=None):
    data = {"png": base64.b64encode(png).decode()} if png else {"float_data": {"data": list(map(float, values))}}
    return {"name": name, "shape": shape or [len(values)], "dimension_properties": list(properties), **data}


def row(agent, *sensors, behavior="Ball?team=0", reward=0.0, done=False, forbidden=()):
    info = {"id": agent, "reward": reward, "done": done, "action_mask": list(forbidden), "observations": sensors}
    return {"behavior": behavior, "info": info}


def scene(steps, continuous=0, branches=(), version="4.0.1", then="repeat"):
    """`then` is what follows the last step: "repeat", "silence" or "quit"."""
    actions = {"num_continuous_actions": continuous, "num_discrete_actions": len(branches)}
    actions["discrete_branch_sizes"] = list(branches)
    return {"steps": steps, "actions": actions, "version": version, "then": then}


def _message(rows, script, announced):
    message = UnityMessageProto(header={"status": 200})
    output = message.unity_output
    output.rl_output.side_channel = UNREAD_SIDE_CHANNEL
    for entry in rows:
        info = output.rl_output.agentInfos[entry["behavior"]].value.add(**{**entry["info"], "observations": []})
        for fields in map(dict, entry["info"]["observations"]):
            if "png" in fields:
                fields |= {"compressed_data": base64.b64decode(fields.pop("png")), "compression_type": 1}
            info.observations.add(**fields)
        if entry["behavior"] not in announced:
            announced.add(entry["behavior"])
            brains = output.rl_initialization_output.brain_parameters
            brains.add(brain_name=entry["behavior"], action_spec=script["actions"])
    return message


def _actions(rows, reply):
    """By agent. Python answers each behavior's deciding agents in the order in which they asked."""
    given = {name: iter(actions.value) for name, actions in reply.unity_input.rl_input.agent_actions.items()}
    asked = [entry for entry in rows if not entry["info"]["done"]]
    pairs = [(entry["info"]["id"], next(given[entry["behavior"]])) for entry in asked]
    return {agent: [*action.continuous_actions, *action.discrete_actions] for agent, action in pairs}


def run(script, port, received):
    """Call Python on this machine's `port`, and add each step's actions to `received`."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 100)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        exchange = UnityToExternalProtoStub(channel).Exchange
        greeting = {"communication_version": "1.5.0", "package_version": script["version"]}
        first = UnityMessageProto(header={"status": 200}, unity_output={"rl_initialization_output": greeting})
        exchange(first, timeout=60, wait_for_ready=True)
        if script["steps"] is None:
            return
        exchange(UnityMessageProto(header={"status": 200}))
        announced = set()
        for rows in itertools.cycle(script["steps"]) if script["then"] == "repeat" else script["steps"]:
            reply = exchange(_message(rows, script, announced))
            if reply.header.status != 200:
                return
            received.append(_actions(rows, reply))
        if script["then"] == "quit":
            exchange(UnityMessageProto(header={"status": 400}))


class Editor:
    """Presses Play when it is called with a port, and records the actions."""

    def __init__(self, script):
        self.script, self.received = script, []

    def __call__(self, port):
        self.thread = threading.Thread(target=run, args=(self.script, port, self.received), daemon=True)
        self.thread.start()


def write_build(path, script):
    """An executable that prints, as players do, and then plays `script`."""
    script_file = path.with_name("script.json")
    script_file.write_text(json.dumps(script))
    path.write_text(f'#!/bin/sh\necho "Player log"\nexec "{sys.executable}" "{__file__}" "{script_file}" "$@"\n')
    path.chmod(0o755)
    return path


if __name__ == "__main__":
    source = Path(sys.argv[1])
    source.with_name("arguments.json").write_text(json.dumps(sys.argv[2:]))
    run(json.loads(source.read_text()), int(sys.argv[sys.argv.index("--mlagents-port") + 1]), [])
    source.with_name("quit-by-itself").touch()
