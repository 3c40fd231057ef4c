"""docs/operators.md lists what the registry holds. `python -m tests.compiler.test_operator_docs` updates it."""

import textwrap
from pathlib import Path

from mlagents_bridge.compiler.operators.registry import OPERATORS
from tests import pages

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"


def listing():
    by_limit = {}
    for name in sorted(OPERATORS):
        newest = max(OPERATORS[name], key=lambda operator: operator.since)
        by_limit.setdefault(newest.limit, []).append(name)
    lines = [textwrap.fill(", ".join(by_limit.pop("")) + ".", 120), "", "| Operator | Condition |", "|---|---|"]
    lines += [f"| {', '.join(names)} | {limit} |" for limit, names in by_limit.items()]
    return "\n".join(lines) + "\n"


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == pages.updated(PAGE, listing()), __doc__


if __name__ == "__main__":
    pages.update(PAGE, listing())
