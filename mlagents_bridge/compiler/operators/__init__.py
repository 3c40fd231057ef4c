"""One function for each ONNX operator, a file for each family. `registry.FAMILIES` lists the files.

To add an operator: write its function (see `registry.operator`), give it a row in tests/compiler/operators/rows.py,
and update docs/operators.md with `python -m tests.compiler.test_operator_docs`.
"""
