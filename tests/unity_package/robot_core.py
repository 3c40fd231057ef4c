"""Talks to RobotAgent's plain C# through Robot.cs."""

import contextlib
import json
import os
import subprocess
from dataclasses import asdict
from pathlib import Path

from tests.csharp import QUIET

SOURCE = Path(__file__).with_name("Robot.cs")


class RobotCore:
    def __init__(self, process):
        self._process = process

    def ask(self, ask, **request):
        line = json.dumps({"ask": ask, **request}, default=lambda array: array.tolist())
        print(line, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def bind(self, joints, bodies, rate=50, supplied=None):
        return self.ask("bind", joints=list(map(asdict, joints)), bodies=bodies, rate=rate, supplied=supplied or {})


@contextlib.contextmanager
def running(program):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["dotnet", program], **pipes, env=os.environ | QUIET, encoding="utf-8") as process:
        yield RobotCore(process)
