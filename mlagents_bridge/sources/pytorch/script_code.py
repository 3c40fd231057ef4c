"""Check the code in a TorchScript file before torch compiles it.

torch writes that code in a small part of Python's syntax. Only that part is accepted, and only calls whose target can
be seen in the text. The whole file is checked, because torch computes default arguments while it loads.
"""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator

import torch

from .allowed import is_arithmetic, not_allowed

# Python and TorchScript might disagree on where a comment or another kind of string ends, and torch writes neither.
_STRING = re.compile(r'(?<![\w"])"(?:[ !#-\[\]-~]|\\[ -~])*"(?!")')
_STRANGE = re.compile(r"[^\w \n()\[\]{}.,:=+\-*/<>@]", re.ASCII)
_NAMESPACES = {"torch", "ops", "__torch__"}
_BUILT_IN = {"annotate", "bool", "float", "getattr", "int", "isinstance", "print", "range", "str"}
_BUILT_IN |= {"unchecked_cast", "uninitialized"}
_PRIMITIVES = {"NumToTensor", "RaiseException", "TupleIndex", "abs", "data", "device", "dtype", "is_cpu", "is_cuda"}
_PRIMITIVES |= {"is_nested", "layout", "max", "min", "requires_grad", "shape", "type", "unchecked_unwrap_optional"}
_STATEMENTS = (ast.ClassDef, ast.FunctionDef, ast.Assign, ast.AnnAssign, ast.Return, ast.Expr, ast.Pass)
_BLOCKS = (ast.If, ast.For, ast.While, ast.With)


def check_code(text: str, name: str) -> None:
    """Raises SyntaxError for text that torch did not write."""
    if strange := _STRANGE.search(_STRING.sub("", text)):
        raise SyntaxError(f"its code has a stray {strange[0]!r}")
    tree = ast.parse(text)
    for found in itertools.chain(*map(_beyond_arithmetic, _scopes(tree)), _statements_beyond(tree)):
        raise not_allowed(found, name)


def _scopes(tree: ast.Module) -> Iterator[ast.AST]:
    """Each function, and each line outside the functions. torch numbers its variables afresh in each."""
    for part in tree.body:
        if isinstance(part, ast.ClassDef):
            yield from ast.iter_child_nodes(part)
        else:
            yield part


def _beyond_arithmetic(scope: ast.AST) -> Iterator[str]:
    nodes = list(ast.walk(scope))
    functions = _functions_by_variable(nodes)
    roots = {id(_root(node.func)) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Attribute() if _dotted(node).startswith("__torch__.torch.classes"):  # classes written in C++
                yield _dotted(node)
            case ast.Call(func=target) if not _may_call(target, functions):
                yield _dotted(target) or getattr(target, "attr", "") or ast.unparse(target)
            case ast.Name(id="torch" | "ops") if id(node) not in roots:
                yield f"{node.id} as a value"
            case ast.Name(id=word, ctx=ast.Store()) | ast.arg(arg=word) if word in _NAMESPACES:
                yield f"{word} as a variable"


def _statements_beyond(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == "__setstate__":  # torch would run it while loading
            yield node.name
        for call in _calls_while_loading(node):
            if _dotted(call.func) not in ("torch.device", "annotate", "float"):
                yield f"{ast.unparse(call.func)} outside a function"
        if isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS + _BLOCKS):
            yield ast.unparse(node)


def _calls_while_loading(node: ast.AST) -> list[ast.Call]:
    """The calls in a function's default arguments, and in the lines of a file or a class that are not functions."""
    if not isinstance(node, (ast.Module, ast.ClassDef, ast.arguments)):
        return []
    parts = [part for part in ast.iter_child_nodes(node) if not isinstance(part, (ast.FunctionDef, ast.ClassDef))]
    return [inner for part in parts for inner in ast.walk(part) if isinstance(inner, ast.Call)]


def _may_call(target: ast.expr, functions: dict[str, bool]) -> bool:
    match _dotted(target).split("."), target:
        case ["torch", operator] | ["ops", "aten", operator], _:
            return is_arithmetic(operator)
        case ["ops", "prim", operator], _:
            return operator in _PRIMITIVES
        case ["torch" | "ops", *_], _:
            return False
        case ["__torch__", *_], _:
            return True
        case _, ast.Name(id=variable):
            return functions.get(variable, variable in _BUILT_IN)
        case _, ast.Attribute(attr=method):  # any operator can be called as its first argument's method
            return is_arithmetic(method) or not torch._C._jit_get_schemas_for_operator(f"aten::{method}")
    return False


def _functions_by_variable(nodes: list[ast.AST]) -> dict[str, bool]:
    """For each variable, whether it only ever holds a function of the file's own code."""
    own = {
        id(node.targets[0])
        for node in nodes
        if isinstance(node, ast.Assign) and _dotted(node.value).startswith("__torch__.")
    }
    found: dict[str, bool] = {}
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id] = found.get(node.id, True) and id(node) in own
    return found


def _root(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def _dotted(node: ast.expr) -> str:
    """Empty unless `node` is a name, or names joined by dots."""
    return ast.unparse(node) if isinstance(_root(node), ast.Name) else ""
