import argparse
import contextlib
import os
import pickle
import sys
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
from hypothesis import given

from mlagents_bridge.errors import BridgeError, ModelError
from mlagents_bridge.files.pickles import PERSISTENT_ID, StandIn, read_pickle
from tests.mutations import damaged

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


class Reduces:
    class Nested:
        pass

    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


def through(value, protocol=4, **options):
    return read_pickle(pickle.dumps(value, protocol), "file.pkl", **options)


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "array", [GRID, GRID.T, GRID.astype(">f8"), GRID > 2, np.zeros((0, 3), np.uint8), np.array(2.5), np.float16(3)]
)
def test_arrays_come_back_equal(array, protocol):
    for found in through([array, array], protocol):  # the second comes from the memo
        assert (found.dtype.name, found.shape) == (array.dtype.name, array.shape)
        assert np.array_equal(found, array)


@pytest.mark.parametrize("spelling", [b"numpy.core.", b"numpy._core."])
def test_arrays_of_either_numpy_are_read(spelling):
    data = pickle.dumps([GRID, np.float32(2)], 2).replace(b"numpy._core.", b"numpy.core.")
    array, scalar = read_pickle(data.replace(b"numpy.core.", spelling), "file.pkl")
    assert np.array_equal(array, GRID) and scalar == 2


def test_a_jax_array_is_read_as_numpy():
    data = pickle.dumps(Reduces(os.getcwd, (*GRID.__reduce__(), {"weak_type": False})), 2)
    data = data.replace(f"{os.name}\ngetcwd".encode(), b"jax._src.array\n_reconstruct_array")
    assert np.array_equal(read_pickle(data, "file.pkl"), GRID)


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_comes_back_equal(protocol):
    value = {"a": [1, 2.5, None, True, "é", b"\xff", 2**70], ("b", 1): OrderedDict(z=(), y=(1, 2, 3, 4))}
    assert through(value, protocol) == value


@pytest.mark.parametrize("protocol", range(6))
def test_an_object_becomes_a_record_of_itself(protocol):
    found = through(argparse.Namespace(rate=3), protocol)
    assert (found.name, found.fields) == ("argparse.Namespace", {"rate": 3})
    assert through(defaultdict(list, a=1), protocol).entries == {"a": 1}


def test_nothing_is_called(tmp_path):
    found = through(Reduces(os.mkdir, (str(tmp_path / "made"),)))
    assert found.args == (str(tmp_path / "made"),)
    assert not (tmp_path / "made").exists()


def test_known_globals_and_persistent_ids_go_to_the_caller():
    assert through(Reduces(divmod, (7, 2)), known={"builtins.divmod": lambda a, b: a - b}) == 5
    assert read_pickle(b"\x80\x02K\x07Q.", "file.pkl", known={PERSISTENT_ID: lambda key: key + 1}) == 8


def test_nothing_is_imported():
    assert read_pickle(b"cthis\ns\n.", "file.pkl").name == "this.s"
    assert "this" not in sys.modules


@pytest.mark.parametrize("protocol", range(6))
def test_an_object_of_a_nested_class_is_read(protocol):
    value = Reduces.Nested()
    value.weights = GRID
    assert np.array_equal(through(value, protocol).fields["weights"], GRID)


@pytest.mark.parametrize("protocol", range(6))
def test_cycles_and_shared_parts_are_kept(protocol):
    value = argparse.Namespace(items=[], table={np.int64(3): GRID})
    value.items += [value, value.items, value.table]
    found = through(value, protocol)
    assert list(map(id, found.fields["items"])) == list(map(id, [found, found.fields["items"], found.fields["table"]]))
    assert np.array_equal(found.fields["table"][3], GRID)


def test_a_state_for_a_finished_array_does_not_reach_numpy():
    _, _, other = np.zeros(7).__reduce__()
    assert np.array_equal(through(Reduces(*GRID.__reduce_ex__(5), other), 5), GRID)


@pytest.mark.parametrize(
    "value",
    [np.array([None, 1]), np.zeros(2, "f4,O"), Reduces(np.ndarray, ((10**12,),)), Reduces(bytearray, (10**12,))],
    ids=["objects", "records", "huge array", "huge bytes"],
)
def test_what_is_not_plain_numbers_stays_a_stand_in(value):
    assert isinstance(through(value), StandIn)


def test_an_array_cannot_claim_more_than_its_bytes():
    function, args, state = GRID.__reduce__()
    with pytest.raises(ModelError, match=r"file\.pkl"):
        through(Reduces(function, args, (1, (10**6, 10**6), *state[2:])))


ENCODE = b"\x80\x02c_codecs\nencode\nq\0X\xff\0\0\0" + b"a" * 255 + b"X\6\0\0\0latin1\x86q\1"
DAMAGED = {
    "empty": (b"", "before seeing STOP"),
    "text": (b"hello", "underflow|empty"),
    "cut short": (pickle.dumps(GRID)[:-20], "bytes"),
    "huge length": (b"\x80\x04\x8e" + (2**62).to_bytes(8, "little"), "bytes"),
    "huge memo index": (b"\x80\x02K\x01r\xff\xff\xff\xff.", "number is too large"),
    "a key that takes for ever to hash": (b"\x80\x02})" + b"2\x86" * 200 + b"Ns.", "key is too large"),
    "such a key from the memo": (b"\x80\x04)" + b"2\x86" * 200 + b"\x940\x8f(h\0\x90.", "key is too large"),
    "a deep key": (b"\x80\x02()" + b"\x85" * 1000 + b"Nd.", "key is too large"),
    "repeated copies": (ENCODE + b"(" + b"h\0h\1R" * 9 + b"t.", "expands"),
    "many arguments": (pickle.dumps(Reduces(print, (0,) * 1000)), "too many arguments"),
    "many classes": (b"(" + b"".join(b"ca\nb%d\n" % i for i in range(20_000)) + b"l.", "too many classes"),
    "extension code": (b"\x80\x02\x82\x01.", "extension"),
    "short frame": (b"\x80\x04\x95" + (2).to_bytes(8, "little") + b"J\0\0\0\0.", "past its frame"),
    "a state for a class": (b"\x80\x02ca\nb\n}b.", "__setstate__"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_pickle_is_refused(case):
    data, cause = DAMAGED[case]
    with pytest.raises(ModelError, match=rf"file\.pkl is not a pickle that can be read .*({cause})"):
        read_pickle(data, "file.pkl")


@given(damaged(pickle.dumps([argparse.Namespace(a=GRID, b=np.float32(1)), OrderedDict(c={1}), (1, "x")], 4)))
def test_a_mutated_pickle_gives_a_result_or_a_refusal(data):
    with contextlib.suppress(BridgeError):
        read_pickle(data, "file.pkl")
