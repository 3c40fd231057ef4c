"""The forms of the operators that read an image, written like those in `forms.py`."""

from __future__ import annotations

from .result_graph import IMAGE, ResultGraph, ResultNode, TensorType, need


def _window(node: ResultNode, image: TensorType, kernel: list[int]) -> tuple[int, int]:
    """The height and width that a sliding window leaves."""
    strides, pads = node.attributes.get("strides", [1, 1]), node.attributes.get("pads", [0] * 4)
    dilations = node.attributes.get("dilations", [1, 1])
    need((len(kernel), len(strides), len(dilations), len(pads)) == (2, 2, 2, 4), "its window must have two axes")
    need(
        min(*strides, *dilations) > 0 and min(pads) >= 0,
        "its strides and dilations must be positive, and no pad negative",
    )
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    need(spans[0] <= image.shape[1] and spans[1] <= image.shape[2], "its kernel must fit the unpadded input")
    height, width = ((image.shape[1 + i] + pads[i] + pads[2 + i] - spans[i]) // strides[i] + 1 for i in (0, 1))
    return height, width


def conv(graph: ResultGraph, node: ResultNode) -> TensorType:
    image, groups = graph.tensor(node.inputs[0], IMAGE), node.attributes.get("group", 1)
    weight, bias = (graph.constant(name).shape for name in node.inputs[1:])
    fits = len(weight) == IMAGE and weight[:1] == bias and weight[1] * groups == image.shape[0]
    need(fits and not bias[0] % groups, "the weight must be [M, C / group, h, w] and the bias [M]")
    kernel = list(weight[2:])
    need(node.attributes.get("kernel_shape", kernel) == kernel, "kernel_shape must be that of the weight")
    height, width = _window(node, image, kernel)
    (top, left), strides = node.attributes.get("pads", [0, 0])[:2], node.attributes.get("strides", [1, 1])
    need(width > 1 or not left, "a result 1 wide must have no left pad")
    need(strides[1] <= image.shape[2] + 1 or not left, "a stride past the input's width must have no left pad")
    if strides[0] != strides[1]:
        graph.need_sentis("unequal strides")
    if groups > 1 and not groups == image.shape[0] == bias[0]:
        graph.need_sentis("groups of several channels")
    if groups > 1 and top != left:
        graph.need_sentis("groups with a top pad that differs from the left pad")
    return TensorType(image.rows, (*bias, height, width))


def pool(graph: ResultGraph, node: ResultNode) -> TensorType:
    image, kernel = graph.tensor(node.inputs[0], IMAGE), node.attributes.get("kernel_shape", [])
    size = _window(node, image, kernel)
    top, left = node.attributes.get("pads", [0, 0])[:2]
    need(len(set(node.attributes.get("strides", [1]))) == 1, "its strides must be equal")
    need(kernel[0] == kernel[1] and top == left, "its kernel must be square, and its top pad equal to its left pad")
    return TensorType(image.rows, (image.shape[0], *size))


def upsample(graph: ResultGraph, node: ResultNode) -> TensorType:
    image, scales = graph.tensor(node.inputs[0], IMAGE), graph.constant(node.inputs[1])
    need(scales.shape == (IMAGE,) and (scales[:2] == 1).all(), "it must scale only the height and the width")
    need(scales.min() >= 1 and not (scales % 1).any(), "its scales must be whole numbers")
    mode = node.attributes.get("mode", b"nearest")
    need(mode in (b"nearest", b"linear"), "its mode must be nearest or linear")
    if mode == b"linear":
        graph.need_sentis("the linear mode")
    return image._replace(shape=tuple(size * int(scale) for size, scale in zip(image.shape, scales[1:], strict=True)))


def pad(graph: ResultGraph, node: ResultNode) -> TensorType:
    image, pads = graph.tensor(node.inputs[0], IMAGE), node.attributes.get("pads", [])
    need(len(pads) == 2 * IMAGE and not any(pads[:2] + pads[4:6]), "it must pad only the height and the width")
    need(min(pads) >= 0, "no pad may be negative")
    (channels, height, width), (top, left, bottom, right) = image.shape, pads[2:4] + pads[6:]
    mode = node.attributes.get("mode", b"constant")
    need(mode in (b"constant", b"edge", b"reflect"), "its mode must be constant, edge or reflect")
    need(mode == b"constant" or left or right, "the modes edge and reflect must have a left or a right pad")
    within = max(top, bottom) < height and max(left, right) < width
    need(mode != b"reflect" or within, "a reflected pad must be smaller than the image")
    return image._replace(shape=(channels, top + height + bottom, left + width + right))
