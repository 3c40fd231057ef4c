"""codes.py lists the codes that the source gives. `python -m tests.test_codes` updates docs/codes.md from it.

These tests read the source, so they see lines that no test runs. A code that only takes shape at run time is seen by
the guard in conftest.py.
"""

import ast
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from mlagents_bridge import BridgeError, Finding
from mlagents_bridge.codes import CODES
from tests import pages

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "codes.md"
LISTED = {code for group in CODES.values() for code in group}


@pytest.fixture(scope="module")
def table():
    return ast.parse((ROOT / "mlagents_bridge" / "codes.py").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def source():
    files = (path for path in (ROOT / "mlagents_bridge").rglob("*.py") if path.name != "codes.py")
    return [node for path in files for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]


def of_type(kind, nodes):
    return [node for node in nodes if isinstance(node, kind)]


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def alternatives(node):
    """Both sides of `a if condition else b`."""
    return [*alternatives(node.body), *alternatives(node.orelse)] if isinstance(node, ast.IfExp) else [node]


def parameters(definition, classes):
    """The names of the positional parameters of a function, or of a class's constructor."""
    if isinstance(definition, ast.FunctionDef):
        return [argument.arg for argument in definition.args.args if argument.arg not in ("self", "cls")]
    for method in of_type(ast.FunctionDef, definition.body):
        if method.name == "__init__":
            return parameters(method, classes)
    bases = [classes[name] for name in map(last_name, definition.bases) if name in classes]
    inherited = [name for base in bases for name in parameters(base, classes)]
    return inherited + [field.target.id for field in of_type(ast.AnnAssign, definition.body)]


def code_arguments(nodes):
    """What calls pass to a parameter named `code`, and the defaults of such parameters. Callees are known by name."""
    classes = {node.name: node for node in of_type(ast.ClassDef, nodes)}
    positions = defaultdict(set)
    for definition in of_type((ast.FunctionDef, ast.ClassDef), nodes):
        if "code" in (names := parameters(definition, classes)):
            positions[definition.name].add(names.index("code"))
    for call in of_type(ast.Call, nodes):
        for callee in alternatives(call.func):
            yield from (value for i, value in enumerate(call.args) if i in positions[last_name(callee)])
        yield from (keyword.value for keyword in call.keywords if keyword.arg == "code")
    for signature in of_type(ast.arguments, nodes):
        defaults = zip(reversed(signature.args), reversed(signature.defaults), strict=False)
        yield from (value for parameter, value in defaults if parameter.arg == "code")


def given_codes(nodes):
    """Each word that is passed or assigned as a `code`, directly or through a named constant."""
    assigned = [(last_name(node.targets[0]) or "", node.value) for node in of_type(ast.Assign, nodes)]
    constants = {name: value for name, value in assigned if name.isupper()}
    given = [*code_arguments(nodes), *(value for name, value in assigned if name == "code")]
    values = (constants.get(last_name(each), each) for node in given for each in alternatives(node))
    texts = of_type(str, (node.value for node in of_type(ast.Constant, values)))
    return {text for text in texts if re.fullmatch(r"[\w-]+", text)}  # a sentence went to a namesake, like log.warning


def stored_codes(nodes):
    """Codes that wait in a tuple or as a dictionary's keys. A single word there, such as "axis", proves nothing."""
    stored = [key for node in of_type(ast.Dict, nodes) for key in node.keys]
    stored += [node.elts[0] for node in of_type(ast.Tuple, nodes) if node.elts]
    return {node.value for node in of_type(ast.Constant, stored) if "-" in str(node.value)}


def test_the_source_gives_no_code_that_the_table_lacks(source):
    assert given_codes(source) - LISTED == set()


def test_the_source_gives_every_code_in_the_table(source):
    assert LISTED - given_codes(source) - stored_codes(source) == set()


def test_each_code_is_written_once(table):
    """A dictionary drops a repeated key without a word, so this reads the file."""
    written = Counter(key.value for node in of_type(ast.Dict, ast.walk(table)) for key in node.keys)
    assert written == Counter([*LISTED, *CODES])


def test_a_user_may_have_codes_of_their_own():
    assert Finding("note", "my-code", "Text.").code == BridgeError("Text.", "my-code").code == "my-code"


def listing():
    lines = []
    for title, group in CODES.items():
        lines += ["", f"## {title}", "", "| Code | Meaning |", "|---|---|"]
        lines += [f"| `{code}` | {meaning} |" for code, meaning in group.items()]
    return "\n".join(lines) + "\n\n"


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == pages.updated(PAGE, listing()), "Run: python -m tests.test_codes"


if __name__ == "__main__":
    pages.update(PAGE, listing())
