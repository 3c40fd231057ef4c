"""Write checkpoints in the trainers' formats, without the trainers."""

import json
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import yaml

STORAGES = {"float32": "FloatStorage", "float64": "DoubleStorage", "float16": "HalfStorage", "int64": "LongStorage"}


@dataclass
class Raw:
    """Pickle instructions, written as they are."""

    code: bytes


@dataclass
class Tagged:
    """A subclass of dict: the instructions that make it, its entries, and those that follow them."""

    before: bytes
    entries: dict
    after: bytes


def named(name):
    return Raw(b"c" + "\n".join(name.rsplit(".", 1)).encode() + b"\n")


def called(name, *args):
    return Raw(named(name).code + instructions(args) + b"R")


def instance(name, **attributes):
    return Raw(named(name).code + b")\x81" + instructions(attributes) + b"b")


def instructions(value, array=None):
    if isinstance(value, Raw):
        return value.code
    if isinstance(value, Tagged):
        return value.before + instructions(value.entries, array)[1:] + value.after
    if isinstance(value, dict):
        return b"}(" + b"".join(instructions(part, array) for pair in value.items() for part in pair) + b"u"
    if isinstance(value, tuple):
        return b"(" + b"".join(instructions(part, array) for part in value) + b"t"
    if isinstance(value, np.ndarray) and array:
        return array(value).code
    return pickle.dumps(value, 3)[2:-1]


def with_modules(weights, *names):
    """As state_dict() returns it, with the names of the modules that have no weights."""
    state = instructions({"_metadata": {name: {} for name in names}})
    return Tagged(called("collections.OrderedDict").code, weights, state + b"b")


def save_pickle(path, content):
    path.write_bytes(b"\x80\x03" + instructions(content) + b".")
    return path


def tensor(key, shape, strides, storage="FloatStorage", offset=0):
    identity = Raw(instructions(("storage", named(f"torch.{storage}"), key, "cuda:0", 0)) + b"Q")
    return called("torch._utils._rebuild_tensor_v2", identity, offset, shape, strides, False, {})


def pickled_with_tensors(content):
    """The pickle, and the array behind each of its storages."""
    arrays = {}

    def store(array):
        array, key = np.array(array, order="C"), str(len(arrays))
        arrays[key] = array
        return tensor(key, array.shape, tuple(s // array.itemsize for s in array.strides), STORAGES[array.dtype.name])

    return b"\x80\x03" + instructions(content, store) + b".", arrays


def save_torch(path, content, storages=None):
    pickled, arrays = pickled_with_tensors(content)
    storages = {key: array.tobytes() for key, array in arrays.items()} | (storages or {})
    return save_zip(path, {"archive/data.pkl": pickled} | {f"archive/data/{key}": x for key, x in storages.items()})


def save_old_torch(path, content):
    """As torch did before 1.6."""
    pickled, arrays = pickled_with_tensors(content)
    parts = [pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})]
    parts += [pickled, pickle.dumps(sorted(arrays), 2)]
    parts += [arrays[key].size.to_bytes(8, "little") + arrays[key].tobytes() for key in sorted(arrays)]
    path.write_bytes(b"".join(parts))
    return path


def save_zip(path, members, compression=zipfile.ZIP_STORED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def save_yaml(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(content, sort_keys=False))
    return path


def save_orbax(folder, tree, config=None, config_name="ppo_network_config.json"):
    import tensorstore

    def leaves(node, keys):
        if isinstance(node, np.ndarray):
            yield keys, node
        else:
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                yield from leaves(child, (*keys, str(key)))

    folder.mkdir(parents=True)
    listed = {}
    for keys, array in leaves(tree, ()):
        store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder}/"}, "path": ".".join(keys)}
        options = {"create": True, "dtype": array.dtype, "shape": array.shape}
        tensorstore.open({"driver": "zarr", "kvstore": store}, **options).result().write(array).result()
        listed[str(keys)] = {"key_metadata": [{"key": key} for key in keys]}
    (folder / "_METADATA").write_text(json.dumps({"tree_metadata": listed, "use_ocdbt": True, "use_zarr3": False}))
    if config:
        (folder / config_name).write_text(json.dumps(config))
    return folder
