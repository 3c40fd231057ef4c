import contextlib
import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from mlagents_bridge.agents.reading import read_behaviors
from mlagents_bridge.errors import AgentError, BridgeError, LimitError
from tests.agents.assets import codes, table
from tests.agents.demos import compressed, demo, field, floats, png, step

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 11, 6, 3), dtype=np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2) / 255
STEPS = [step(floats([n, -n], name="A"), floats(np.full((3, 2), n), name="B")) for n in range(300)]


def read(folder, data):
    (folder / "Run.demo").write_bytes(data)
    (behavior,) = read_behaviors(folder / "Run.demo")
    return behavior


def test_sensors_actions_and_the_first_steps(tmp_path):
    behavior = read(tmp_path, demo(STEPS))
    assert (behavior.name, behavior.continuous, behavior.branches, behavior.findings) == ("Ball", 2, (3, 2), ())
    assert table(behavior) == [("A", (2,)), ("B", (3, 2))]
    vector, buffer = behavior.observations
    assert (vector.dtype, buffer.shape) == (np.float32, (256, 3, 2))
    assert vector.tolist() == [[n, -n] for n in range(256)]


@pytest.mark.parametrize(("kind", "actions"), [(0, (0, (4, 2))), (1, (4, ()))])
def test_an_old_recording(tmp_path, kind, actions):
    behavior = read(tmp_path, demo([step(floats([1], name=""))], actions=field(3, [4, 2]) + field(6, kind)))
    assert (behavior.continuous, behavior.branches) == actions
    assert (table(behavior), codes(behavior, "note")) == ([("obs_0", (1,))], ["old-demo"])


def test_actions_that_an_actuator_adds(tmp_path):
    def recorded(action, mask=()):
        behavior = read(tmp_path, demo([step(floats([1]), action=action, mask=mask)], actions=b""))
        return behavior.continuous, behavior.branches, behavior.complete

    assert recorded(field(6, bytes(12))) == (3, (), True)
    assert recorded(field(7, [1]), mask=[0, 1, 0]) == (0, (3,), True)
    assert recorded(field(7, [1, 0])) == (0, (), False)


@pytest.mark.parametrize("last", [True, False])
@pytest.mark.parametrize(
    ("images", "mapping", "expected"),
    [
        (IMAGES[:1], (), PLANES[0]),
        ([np.dstack([IMAGES[0], IMAGES[1, :, :, 0]])], (), PLANES[0]),
        ([IMAGES[0, :, :, :1]], (), PLANES[0, :1]),
        (IMAGES[:1], (), PLANES[:1].mean(axis=1)),
        (IMAGES, (), PLANES.reshape(6, 11, 6)[:5]),
        (IMAGES, (0, 0, 0, 1, 1, 1), PLANES.mean(axis=1)),
        (IMAGES, (0, 1, -1, 2, 3, -1), PLANES[:, :2].reshape(4, 11, 6)),
    ],
    ids=["rgb", "alpha", "grey-png", "grey", "five-channels", "stacked-grey", "stacked-pairs"],
)
def test_compressed_images(tmp_path, last, images, mapping, expected):
    shape = (11, 6, len(expected)) if last else expected.shape
    behavior = read(tmp_path, demo([step(compressed(images, shape, mapping))] * 2))
    assert (behavior.shapes, behavior.findings) == ((expected.shape,), ())
    np.testing.assert_allclose(behavior.observations[0], [expected] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "properties", "by_pixel", "notes"),
    [
        ((4, 5, 3), (2, 2, 1), True, []),
        ((4, 5, 3), (), True, ["image-order"]),
        ((3, 4, 5), (1, 2, 2), True, ["pixel-layout"]),
        ((3, 4, 5), (1, 2, 2), False, ["pixel-layout"]),
    ],
    ids=["2.x", "1.x", "3.0", "after-4.0"],
)
def test_uncompressed_images(tmp_path, shape, properties, by_pixel, notes):
    image = np.arange(20).reshape(4, 5) / 100 + np.array([0, 0.8, 0.4])[:, None, None]
    values = image.transpose(1, 2, 0) if by_pixel else image
    behavior = read(tmp_path, demo([step(floats(values, shape, properties=properties))]))
    np.testing.assert_allclose(behavior.observations[0], [image], atol=1e-6)
    assert (codes(behavior), codes(behavior, "note")) == ([], notes)


def test_a_recording_that_was_never_closed_or_is_cut_short(tmp_path):
    unclosed = read(tmp_path, demo(STEPS[:5], count=0))
    assert (len(unclosed.observations[0]), codes(unclosed)) == (5, [])
    cut = read(tmp_path, demo(STEPS[:5])[:-30])
    assert (len(cut.observations[0]), codes(cut)) == (4, ["short-demo"])


def test_values_that_cannot_be_used_are_dropped(tmp_path):
    partly = read(tmp_path, demo([step(floats([1])), step(floats([np.nan]))]))
    assert (partly.observations[0].tolist(), codes(partly)) == ([[1]], ["unusable-observations"])
    wrong_size = read(tmp_path, demo([step(floats([1], shape=(2,)))]))
    assert (wrong_size.shapes, wrong_size.observations, codes(wrong_size)) == (((2,),), (), [])
    assert codes(wrong_size, "note") == ["unusable-observations"]


@pytest.mark.parametrize("data", [b"hello", b"%YAML 1.1\n" * 20, demo([]), demo(STEPS)[:60]], ids=range(4))
def test_not_a_recording(tmp_path, data):
    with pytest.raises(AgentError, match=r"Run.demo is not a readable .demo"):
        read(tmp_path, data)


def test_a_huge_shape_is_refused(tmp_path):
    with pytest.raises(LimitError):
        read(tmp_path, demo([step(compressed(IMAGES[:1], (3, 2**30, 2**30)))]))


def saved_as(kind):
    file = io.BytesIO()
    Image.fromarray(IMAGES[0]).save(file, kind)
    return file.getvalue()


def claiming_to_be(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png(IMAGES[0])[24:29]
    return png(IMAGES[0])[:12] + header + struct.pack(">I", zlib.crc32(header)) + png(IMAGES[0])[33:]


def with_a_flipped_bit():
    data = bytearray(png(IMAGES[0]))
    data[-30] ^= 1
    return bytes(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("image", "words"),
    [
        (saved_as("BMP"), "not a PNG"),
        (png(IMAGES[0])[:-40], "damaged"),
        (with_a_flipped_bit(), "damaged"),
        (claiming_to_be(10_000, 10_000), "sensor's size"),
        (claiming_to_be(2**30, 2**30), "sensor's size"),
    ],
    ids=["bmp", "cut", "flipped", "large", "huge"],
)
def test_a_bad_image_is_never_decoded(tmp_path, monkeypatch, image, words):
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", lambda _: pytest.fail("the image was decoded"))
    behavior = read(tmp_path, demo([step(compressed([image], (3, 11, 6)) + field(6, (1, 2, 2)))]))
    assert (behavior.shapes, behavior.observations) == (((3, 11, 6),), ())
    assert codes(behavior, "note") == ["unusable-observations"]
    assert words in behavior.findings[0].message


def test_a_name_that_is_not_utf_8_is_still_read(tmp_path):
    behavior = read(tmp_path, demo([step(floats([1], name=b"Eye\xff"))], name=b"Ball\xff"))
    assert (behavior.name, table(behavior)) == ("Ball\ufffd", [("Eye\ufffd", (1,))])


def test_pillow_and_protobuf_are_loaded_only_for_a_recording():
    code = "import sys, mlagents_bridge.agents.reading; sys.exit(bool({'PIL', 'google.protobuf'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


MIXED = demo([step(compressed(IMAGES[:, :2, :2], (2, 2, 4), (0, 1, -1, 2, 3, -1)), floats(np.ones((2, 2, 2))))] * 2)


@given(
    st.dictionaries(st.integers(0, len(MIXED) - 1), st.integers(0, 255), max_size=4), st.none() | st.integers(1, 600)
)
def test_a_mutated_recording_gives_a_result_or_a_refusal(tmp_path, changes, length):
    data = bytes(changes.get(index, byte) for index, byte in enumerate(MIXED))[:length]
    with contextlib.suppress(BridgeError):
        behavior = read(tmp_path, data)
        assert tuple(array.shape[1:] for array in behavior.observations) in ((), behavior.shapes)
