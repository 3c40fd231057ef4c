from collections import Counter

import pytest

from tests.compiler.node_cases import collect, verdict


@pytest.mark.slow
def test_each_node_test_of_onnx_is_right_or_refused_by_name():
    """`pytest -m slow -s` prints the counts."""
    counts, faults = Counter(), []
    for case in collect():
        outcome, detail = verdict(case)
        counts[outcome] += 1
        if outcome == "wrong" or (outcome == "refused" and not _names_the_cause(detail, case.model.graph)):
            faults.append(f"{case.name} is {outcome}: {detail}")
    print(dict(counts))
    assert faults == []
    assert counts["right"] > counts["refused"], "refusing everything must not pass"


def _names_the_cause(message, graph):
    return f'"{graph.input[0].name}"' in message or any(f"- {node.op_type}, node" in message for node in graph.node)
