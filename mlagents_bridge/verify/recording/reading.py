"""Read a recording, and refuse whatever is wrong with it that can be seen without the model."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ... import limits
from ...errors import BridgeError, RecordingError
from ...files.reading import FileKind, check_size, read_file
from ...text import listed, plain, reason
from ...unity.contract import ACTION_MASKS, sensor_index, sensor_name

CONTINUOUS, DISCRETE, FIRST = "continuous", "discrete", "first"
RECORDING = FileKind(
    "a recording",
    RecordingError,
    limits.RECORDING_BYTES,
    if_too_large="Record fewer agents or fewer steps. A thousand decisions are usually enough.",
    if_empty="Record it again.",
)
_HOW = "Make it with mlagents_bridge.record or mlagents_bridge.Recorder, as docs/recording.md shows."


class Recording(NamedTuple):
    """The file's arrays by key. Only the model's shapes can tell whether they have an axis for the agents."""

    name: str
    arrays: Mapping[str, np.ndarray]

    @property
    def sensors(self) -> list[np.ndarray]:
        return [self.arrays[sensor_name(i)] for i in range(sum(sensor_index(key) is not None for key in self.arrays))]


def read_recording(path: Path) -> Recording:
    name = plain(path.name)
    if read_file(path, RECORDING, start=512)[:2] != b"PK":
        raise RecordingError(f"{name} is not an .npz file, so it does not hold a recording.", place=name, fix=_HOW)
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            _check_keys(name, list(members))
            wanted = {key: member for key, member in members.items() if _is_known(key)}
            check_size(sum(member.file_size for member in wanted.values()), f"{name}, unpacked,", RECORDING)
            arrays = {key: _read_array(archive, member, f"{name}: {key}") for key, member in wanted.items()}
    except (BridgeError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and numpy raise many kinds
        problem = f"{name} is damaged or cut short ({reason(error)})."
        raise RecordingError(problem, place=name, fix="Copy it again, or record it again.") from None
    for key, array in arrays.items():
        _check_values(f"{name}: {key}", key, array)
    return Recording(name, arrays)


def _is_known(key: str) -> bool:
    return key in (CONTINUOUS, DISCRETE, ACTION_MASKS, FIRST) or sensor_index(key) is not None


def _check_keys(name: str, keys: list[str]) -> None:
    indices = {index for index in map(sensor_index, keys) if index is not None}
    gap = min(set(range(len(indices) + 1)) - indices)
    if gap < len(indices) or not indices:
        problem = f"{name} has no {sensor_name(gap)}. Each sensor needs an array, named obs_0, obs_1 and so on."
    elif CONTINUOUS not in keys and DISCRETE not in keys:
        problem = f"{name} has no actions. They belong in an array named {CONTINUOUS} or {DISCRETE}."
    else:
        return
    raise RecordingError(f"{problem} It holds: {listed(keys)}.", place=name, fix=_HOW)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, place: str) -> np.ndarray:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
        raise RecordingError(f"{place} is packed by a method that numpy does not use.", place=place, fix=_HOW)
    with archive.open(member) as file:
        shape, dtype = _header(file)
        if dtype.kind not in "biuf":
            held = "Python objects, which are not loaded because that could run code" if dtype.hasobject else dtype.name
            fix = "Save one array of numbers, with the same shape at every step."
            raise RecordingError(f"{place} holds {held}.", place=place, fix=fix)
        if math.prod(shape) * dtype.itemsize > member.file_size:  # numpy would allocate whatever the header asks for
            raise ValueError("an array is shorter than its shape says")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _check_values(place: str, key: str, array: np.ndarray) -> None:
    if not array.ndim:
        raise RecordingError(f"{place} is a single number.", place=place, fix="Save an entry for every step.")
    if not array.size and key == sensor_name(0):
        problem = f"{place} is empty, so the recording holds no decisions."
        raise RecordingError(problem, place=place, fix="Play some steps before you save it.")
    with np.errstate(over="ignore"):
        is_finite = np.isfinite(array.astype(np.float32, copy=False)) if array.dtype.kind == "f" else np.True_
    if not is_finite.all():
        where = np.unravel_index(is_finite.argmin(), array.shape)
        found = "NaN" if np.isnan(array[where]) else "a value that is infinite in Unity's floats"
        fix = "Find out why the environment or the policy gave it, and record again."
        raise RecordingError(f"{place} holds {found}, first at step {where[0]}.", place=place, fix=fix)
    if key == DISCRETE and (array % 1).any():
        fix = f"Save the index of each chosen action. Continuous actions belong in an array named {CONTINUOUS}."
        raise RecordingError(f"{place} holds numbers that are not whole.", place=place, fix=fix)
    if key in (ACTION_MASKS, FIRST) and ((array != 0) & (array != 1)).any():
        meaning = "at an episode's first decision" if key == FIRST else "for an allowed action"
        raise RecordingError(f"{place} holds more than 0 and 1.", place=place, fix=f"Save 1 {meaning}, and else 0.")
