"""One function for each ONNX operator, a file for each family. Importing a family registers its operators.

To add one: write its function (see `registry.operator`), give it a row in tests/compiler/operators/rows.py, and update
docs/operators.md with `python -m tests.compiler.test_operator_docs`.
"""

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
