"""The library is a guest in another program's process, which may have threads of its own."""

import logging
import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from mlagents_bridge import adapt

EXAMPLE = Path(__file__).parents[1] / "examples" / "ppo.onnx"
AGENT = {"agent": {"sensors": [[4]], "continuous": 2}}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def process_state(torch):
    numpy_state = np.random.get_state()
    return {
        "streams": (sys.stdout, sys.stderr),
        "logging": (logging.root.manager.disable, logging.getLogRecordFactory(), list(logging.root.handlers)),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "random": (random.getstate(), numpy_state[1].tolist(), numpy_state[2], torch.get_rng_state().tolist()),
        "switches": (
            torch.distributions.Distribution._validate_args,
            torch.backends.mha.get_fastpath_enabled(),
            torch._C._jit_onnx_log,
            torch._C._jit_is_onnx_log_enabled(),
        ),
        "path": list(sys.path),
    }


def calling(torch, function):
    """A module that calls `function` whenever it runs."""

    class Actor(torch.nn.Linear):
        def forward(self, x):
            function()
            return super().forward(x)

    return Actor(4, 2)


def in_another_thread(function):
    def start_and_wait():
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()

    return start_and_wait


def speak(words):
    print(words)
    print(words, file=sys.stderr)
    logging.getLogger("host").warning(words)
    warnings.warn(words, stacklevel=1)


def test_four_threads_write_the_right_bytes_and_leave_the_process_as_it_was(torch, tmp_path, capfd):
    pytest.importorskip("sb3_contrib")
    from stable_baselines3 import PPO

    from tests.sources.environments import environment, make

    model = make(PPO, environment(), batch_size=8)
    model.save(tmp_path / "model.zip")
    layers = torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2)
    jobs = [(torch.nn.Sequential(*layers), AGENT), (model, None), (tmp_path / "model.zip", None), (EXAMPLE, None)]

    def written(number):
        source, spec = jobs[number % len(jobs)]
        return Path(adapt(source, tmp_path / f"{number}.onnx", spec).out).read_bytes()

    before = process_state(torch)
    alone = [written(number) for number in range(len(jobs))]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(written, range(6 * len(jobs)))) == 6 * alone
    assert process_state(torch) == before
    assert capfd.readouterr() == ("", "")


def test_the_module_is_muted_but_another_thread_is_heard(torch, tmp_path, capfd, caplog):
    calls = []

    def both_speak():
        calls.append(speak("module"))
        in_another_thread(lambda: speak("host"))()

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        adapt(calling(torch, both_speak), tmp_path / "out.onnx", AGENT)
    heard = [*map(str.split, capfd.readouterr()), caplog.messages, [str(each.message) for each in warned]]
    assert calls and heard == [["host"] * len(calls)] * 4


def test_a_log_handler_that_is_made_during_an_export_works_afterwards(torch, tmp_path, capfd):
    handlers = []
    adapt(calling(torch, lambda: handlers.append(logging.StreamHandler())), tmp_path / "out.onnx", AGENT)
    handlers[0].handle(logging.makeLogRecord({"msg": "later"}))
    assert capfd.readouterr().err == "later\n"


def test_another_thread_never_draws_the_same_number_twice(torch, tmp_path):
    drawn = []

    def draw():
        drawn.extend([random.random(), np.random.random()])

    with ThreadPoolExecutor(1) as host:
        host.submit(draw).result()
        adapt(calling(torch, lambda: host.submit(draw).result()), tmp_path / "out.onnx", AGENT)
        host.submit(draw).result()
    assert len(set(drawn)) == len(drawn) > 4


def test_with_one_thread_what_the_module_draws_is_put_back(torch, tmp_path, monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 1)  # other tests leave threads behind
    module = calling(torch, lambda: (random.random(), np.random.random(), torch.rand(1)))
    before = process_state(torch)
    adapt(module, tmp_path / "out.onnx", AGENT)
    assert process_state(torch) == before


HOST = """
import os, sys, mlagents_bridge
mlagents_bridge.adapt(sys.argv[1], sys.argv[2])
print(os.environ["ORT_DISABLE_TELEMETRY"], file=sys.stderr, flush=True)
import onnx, onnxruntime
model = onnx.load(sys.argv[1])
model.graph.initializer.append(onnx.helper.make_tensor("unused_by_the_host", onnx.TensorProto.FLOAT, [1], [0]))
onnxruntime.InferenceSession(model.SerializeToString())
"""


def test_the_hosts_onnxruntime_still_warns(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    done = subprocess.run([sys.executable, "-c", HOST, EXAMPLE, tmp_path / "out.onnx"], capture_output=True, check=True)
    ours, _, hosts = done.stderr.replace(b"\0", b"").partition(b"\n")  # on Windows, onnxruntime writes UTF-16
    assert (done.stdout, ours.strip()) == (b"", b"1")
    assert b"unused_by_the_host" in hosts
