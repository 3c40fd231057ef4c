"""One function for each ONNX operator, a file for each family. Importing a family registers its operators."""

from . import (
    activations,
    arithmetic,
    attention,
    control,
    convolution,
    indexing,
    layout,
    linear,
    logic,
    normalization,
    quantization,
    random,
    recurrent,
    reductions,
    resize,
)

FAMILIES = (
    arithmetic, activations, logic, linear, reductions, normalization, convolution, resize, recurrent, attention,
    layout, indexing, random, quantization, control,
)  # fmt: skip
