"""One function for each ONNX operator, and a file for each family. Importing a family registers its operators.

To add an operator, write its function (see `registry.operator`) and give it a row in tests/compiler/operators/rows.py.
Then update docs/operators.md with `python -m tests.compiler.test_operator_docs`.
"""

from . import (  # noqa: F401
    activations,
    arithmetic,
    boolean_masks,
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
    resampling,
)
