"""Write recordings as ML-Agents' Demonstration Recorder does."""

import struct
import zlib

import numpy as np


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def delimited(data):
    return varint(len(data)) + data


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, list | tuple):
        value = b"".join(map(varint, value))
    return varint(number << 3 | 2) + delimited(value.encode() if isinstance(value, str) else value)


def floats(values, shape=None, name="Sensor", properties=()):
    values = np.asarray(values, "<f4")
    data = field(4, field(1, values.tobytes()))
    return field(1, shape or values.shape) + data + field(6, properties) + field(8, name)


def compressed(images, shape, mapping=()):
    """Each image is an array, or the bytes of a file."""
    packed = [owner % 2**64 for owner in mapping]
    data = b"".join(image if isinstance(image, bytes) else png(image) for image in images)
    return field(1, shape) + field(2, 1) + field(3, data) + field(5, packed) + field(8, "Camera")


def step(*observations, action=b"", mask=()):
    return field(1, field(11, mask) + b"".join(field(13, each) for each in observations)) + field(2, action)


def demo(steps, name="Ball?team=0", actions=None, count=None):
    meta = field(1, 1) + field(2, "Demo") + field(3, len(steps) if count is None else count)
    brain = field(7, name) + (field(9, field(1, 2) + field(3, [3, 2])) if actions is None else actions)
    # Closing a recording leaves a bare copy of the metadata at its end.
    return delimited(meta).ljust(33, b"\0") + b"".join(map(delimited, [brain, *steps])) + meta


def png(image):
    """uint8 [height, width, samples], its rows taking the five filters in turn."""
    height, width, samples = image.shape
    padded = np.pad(image.astype(int), ((1, 0), (1, 0), (0, 0)))
    rows = bytearray()
    for y in range(height):
        rows.append(y % 5)
        for x, s in np.ndindex(width, samples):
            left, up, corner = padded[y + 1, x, s], padded[y, x + 1, s], padded[y, x, s]
            paeth = min((left, up, corner), key=lambda value: abs(left + up - corner - value))
            rows.append((padded[y + 1, x + 1, s] - (0, left, up, (left + up) // 2, paeth)[y % 5]) % 256)
    header = struct.pack(">IIBBBBB", width, height, 8, {1: 0, 3: 2, 4: 6}[samples], 0, 0, 0)
    data = zlib.compress(rows)
    chunks = [b"IHDR" + header, b"IDAT" + data[:9], b"IDAT" + data[9:], b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
