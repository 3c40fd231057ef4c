"""One function for each ONNX operator, a file for each family. Importing a family registers its operators."""

from . import (
    activations,
    arithmetic,
    attention,
    bits,
    control,
    convolution,
    grids,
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
    selections,
)

FAMILIES = (
    arithmetic, activations, logic, linear, reductions, normalization, convolution, resize, recurrent, attention,
    layout, indexing, random, quantization, control, bits, grids, selections,
)  # fmt: skip
