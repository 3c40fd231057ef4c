"""Images in Unity's messages, rewritten to the [channels, height, width] that a model gets inside Unity.

mlagents-envs 1.1.0 assumes that order. ML-Agents 2.x sends [height, width, channels], which it cannot decode. Some
later packages label an uncompressed image channels first, but still fill it channels last.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .image_order import channels_first


def put_channels_first(output: Any, package_version: str) -> None:
    """Change a UnityOutputProto in place. `package_version` is that of com.unity.ml-agents."""
    labelled_last = package_version.startswith(("0.", "1.", "2."))
    if not labelled_last and not package_version.startswith(("3.0.0", "4.0.0")):
        return
    for agents in output.rl_output.agentInfos.values():
        for agent in agents.value:
            for observation in agent.observations:
                if len(observation.shape) == 3:
                    _rewrite(observation, labelled_last)


def _rewrite(image: Any, labelled_last: bool) -> None:
    if labelled_last:
        image.shape[:] = channels_first(tuple(image.shape))
        image.dimension_properties[:] = channels_first(tuple(image.dimension_properties))
    channels, height, width = image.shape
    if channels > 1 and len(image.float_data.data) == channels * height * width > 0:
        pixels = np.array(image.float_data.data, np.float32).reshape(height, width, channels)
        image.float_data.data[:] = pixels.transpose(2, 0, 1).ravel().tolist()
