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

ACTIONS = (CONTINUOUS, GREEDY_CONTINUOUS, DISCRETE, GREEDY_DISCRETE)
CONSTANTS = (VERSION_NUMBER, MEMORY_SIZE, CONTINUOUS_SHAPE, DISCRETE_SHAPE)
VERSION = 3

# ML-Agents 1.x wrote version 2, which still plays.
OLD_VERSION = 2
OLD_VECTOR, OLD_IMAGE = "vector_observation", "visual_observation_"
OLD_ACTION, OLD_ACTION_SHAPE, OLD_IS_CONTINUOUS = "action", "action_output_shape", "is_continuous_control"
OLD_CONSTANTS = (OLD_ACTION_SHAPE, OLD_IS_CONTINUOUS)

# How an adapted model says who made it and for what. Barracuda changes importer for "pytorch" and "tf2onnx".
PRODUCER = "mlagents_bridge"
TARGET_KEY = "mlagents_bridge.target"
FORMAT_KEY = "mlagents_bridge.format"
EPISODE_START_KEY = "mlagents_bridge.episode_start"  # present if the model clears its own memory
DESCRIPTION_KEY = "mlagents_bridge.description"  # JSON; see description.py
METADATA_KEYS = (TARGET_KEY, FORMAT_KEY, EPISODE_START_KEY, DESCRIPTION_KEY)
FORMAT = 1


def sensor_name(index: int) -> str:
    return f"obs_{index}"


def sensor_index(name: str) -> int | None:
    """3 for "obs_3"; None for a name that is not a sensor's."""
    return _number_after("obs_", name)


def old_image_index(name: str) -> int | None:
    return _number_after(OLD_IMAGE, name)


def _number_after(prefix: str, name: str) -> int | None:
    match = re.fullmatch(prefix + "(0|[1-9][0-9]{0,5})", name)
    return int(match[1]) if match else None
