"""ML-Agents 2.x reports an image as [height, width, channels], and 3.0 and later as [channels, height, width].

Neither a recording nor a BehaviorSpec names the Unity package, so the order is read from what they do hold.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..report import Finding, note, warning

Shape = tuple[int, ...]

# ML-Agents marks height and width as translationally equivariant (2), and the channels as plain (1).
_LAST_BY_PROPERTIES = {(2, 2, 1): True, (1, 2, 2): False}


def channels_first(shape: Shape) -> Shape:
    """[channels, height, width] for [height, width, channels]. Other ranks stay as they are."""
    return (shape[2], shape[0], shape[1]) if len(shape) == 3 else shape


def settle_image_order(
    shapes: Sequence[Shape], properties: Sequence[Shape], likely_last: bool
) -> tuple[bool, tuple[Finding, ...]]:
    """Whether channels come last, and a finding if that is a guess. One package wrote all the shapes."""
    images = [shape for shape in shapes if len(shape) == 3]
    if not images:
        return False, ()
    for flags in properties:
        if flags in _LAST_BY_PROPERTIES:
            return _LAST_BY_PROPERTIES[flags], ()
    votes = {_last_by_sizes(shape) for shape in images} - {None}
    last = bool(votes.pop()) if len(votes) == 1 else likely_last
    order = "height, width, channels (ML-Agents 2.x)" if last else "channels, height, width (ML-Agents 3.0 and later)"
    problem = f"Unity does not say what the axes of the image shape {list(images[0])} are. They were read as {order}."
    sides = [shape[:2] if last else shape[1:] for shape in images]
    channels = [shape[2] if last else shape[0] for shape in images]
    is_usual = all(height == width > count for (height, width), count in zip(sides, channels, strict=True))
    fix = "If that is wrong, read the agent from its prefab or scene."
    return last, ((note if is_usual else warning)("image-order", problem, fix=fix),)


def _last_by_sizes(shape: Shape) -> bool | None:
    """Images are most often square, and most often have fewer channels than pixels along a side."""
    first, middle, last = shape
    if first == last:
        return None
    if middle in (first, last):
        return middle == first
    return last < first
