"""Options that several commands share."""

from __future__ import annotations

import argparse


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--spec", help="a spec file, or the name of a shipped one, such as continuous.yaml")
    parser.add_argument("--agent", metavar="FILE", help="the agent's prefab, scene, .demo recording or working model")
    parser.add_argument("--behavior", metavar="NAME", help="which behavior of that file, if it has several")
