"""The tensor names that ML-Agents looks for. docs/contract.md explains each."""

from __future__ import annotations

import re

ACTION_MASKS = "action_masks"
RECURRENT_IN = "recurrent_in"
RECURRENT_OUT = "recurrent_out"
EPSILON = "epsilon"

CONTINUOUS = "continuous_actions"
DISCRETE = "discrete_actions"
GREEDY_CONTINUOUS = "deterministic_continuous_actions"
GREEDY_DISCRETE = "deterministic_discrete_actions"

VERSION_NUMBER = "version_number"
MEMORY_SIZE = "memory_size"
CONTINUOUS_SHAPE = "continuous_action_output_shape"
DISCRETE_SHAPE = "discrete_action_output_shape"

VERSION = 3

# How an adapted model says who made it and for what. Barracuda changes importer for "pytorch" and "tf2onnx".
PRODUCER = "mlagents_bridge"
TARGET_KEY = "mlagents_bridge.target"
FORMAT_KEY = "mlagents_bridge.format"
EPISODE_START_KEY = "mlagents_bridge.episode_start"  # present if the model clears its own memory
FORMAT = 1


def sensor_name(index: int) -> str:
    return f"obs_{index}"


def sensor_index(name: str) -> int | None:
    """3 for "obs_3"; None for a name that is not a sensor's."""
    match = re.fullmatch(r"obs_(0|[1-9][0-9]{0,3})", name)
    return int(match[1]) if match else None
