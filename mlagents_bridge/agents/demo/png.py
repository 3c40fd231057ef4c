"""Decode the PNG images of compressed observations. Damaged or unusual ones raise ValueError."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence

import numpy as np

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SAMPLES = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type: grey, RGB, and each with alpha


def image_size(data: bytes) -> tuple[int, int] | None:
    """Height and width, if `data` starts with a PNG image."""
    if not data.startswith(_SIGNATURE) or len(data) < 24:
        return None
    width, height = struct.unpack_from(">II", data, 16)
    return height, width


def split_images(data: bytes) -> list[tuple[bytes, bytes]]:
    """The header and compressed pixels of each image. ML-Agents joins one image for every three channels."""
    images = []
    position = 0
    while position < len(data):
        if not data.startswith(_SIGNATURE, position):
            raise ValueError("an image is not a PNG")
        position += len(_SIGNATURE)
        chunks: dict[bytes, list[bytes]] = {b"IHDR": [], b"IDAT": []}
        while b"IEND" not in chunks:
            if position + 12 > len(data):
                raise ValueError("an image is cut short")
            size, kind = struct.unpack_from(">I4s", data, position)
            chunks.setdefault(kind, []).append(data[position + 8 : position + 8 + size])
            position += size + 12
        images.append((b"".join(chunks[b"IHDR"]), b"".join(chunks[b"IDAT"])))
    return images


def decode_images(images: Sequence[tuple[bytes, bytes]], height: int, width: int) -> np.ndarray:
    """uint8 [images, 3, height, width], top row first."""
    rows = [_inflate(header, pixels, height, width) for header, pixels in images]
    result = np.empty((len(rows), 3, height, width), np.uint8)
    for length in {each.shape[1] for each in rows}:  # the blank frames of a stack may have another colour type
        chosen = [index for index, each in enumerate(rows) if each.shape[1] == length]
        samples = _unfilter(np.stack([rows[index] for index in chosen]), width)
        result[chosen] = samples[..., : 3 if samples.shape[-1] >= 3 else 1].transpose(0, 3, 1, 2)
    return result


def _inflate(header: bytes, pixels: bytes, height: int, width: int) -> np.ndarray:
    """The rows, each a filter byte and then the filtered samples."""
    if len(header) != 13 or header[8] != 8 or header[9] not in _SAMPLES or header[12]:
        raise ValueError("an image is not a plain 8-bit PNG")
    if struct.unpack_from(">II", header) != (width, height):
        raise ValueError("an image is not of its sensor's size")
    size = height * (1 + width * _SAMPLES[header[9]])
    try:
        data = zlib.decompressobj().decompress(pixels, size + 1)
    except zlib.error as error:
        raise ValueError("an image is damaged") from error
    if len(data) != size:
        raise ValueError("an image is damaged")
    return np.frombuffer(data, np.uint8).reshape(height, -1)


def _unfilter(rows: np.ndarray, width: int) -> np.ndarray:
    """[images, height, width, samples]. A pixel depends on those to its left and above, so each diagonal is
    worked out at once, for all the images."""
    count, height, _ = rows.shape
    filters = rows[:, :, 0].T[:, :, None]
    if filters.max() > 4:
        raise ValueError("an image is damaged")
    filtered = rows[:, :, 1:].reshape(count, height, width, -1).transpose(1, 2, 0, 3)
    pixels = np.zeros((height + 1, width + 1, *filtered.shape[2:]), np.int16)  # with a border of zeros
    pixels[1:, 1:] = filtered
    for diagonal in range(height + width - 1):
        y = np.arange(max(0, diagonal - width + 1), min(height, diagonal + 1))
        x = diagonal - y
        left, up, corner, kind = pixels[y + 1, x], pixels[y, x + 1], pixels[y, x], filters[y]
        to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
        paeth = np.where(to_left <= np.minimum(to_up, to_corner), left, np.where(to_up <= to_corner, up, corner))
        guess = (kind == 1) * left + (kind == 2) * up + (kind == 3) * ((left + up) >> 1) + (kind == 4) * paeth
        pixels[y + 1, x + 1] = (pixels[y + 1, x + 1] + guess) & 255
    return pixels[1:, 1:].astype(np.uint8).transpose(2, 0, 1, 3)
