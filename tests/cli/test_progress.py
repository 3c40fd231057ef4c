import io
import sys

import pytest

from mlagents_bridge.cli import console


@pytest.fixture
def shown(monkeypatch):
    """What standard error gets from an hour of work in two stages, with a call in every second."""

    def work(is_terminal):
        stream, now = io.StringIO(), [0]
        stream.isatty = lambda: is_terminal
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            patch.setattr(console.time, "monotonic", lambda: now[0])
            bar = console.ProgressBar()
            for now[0] in range(3600):
                bar("Compiling" if now[0] < 1800 else "Proving", now[0] % 1800, 1800)
            bar.close()
        return stream.getvalue()

    return work


def test_a_terminal_gets_a_bar_for_each_stage_and_is_left_clean(shown):
    text = shown(is_terminal=True)
    assert "Compiling:   0%|" in text and "Proving:   0%|" in text
    assert "\n" not in text and not text.split("\r")[-2].strip()


def test_a_log_gets_a_few_plain_lines(shown):
    lines = shown(is_terminal=False).split("\n")
    assert lines[0] == "Compiling [2/1800]" and 3 < len(lines) < 12
