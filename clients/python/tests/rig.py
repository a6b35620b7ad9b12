"""Real programs on free loopback ports."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import redis

TESTS = Path(__file__).parent
REPOSITORY = TESTS.parents[2]
ENVIRONMENT = {"PYTHONPATH": f"{TESTS.parent}:{TESTS}"}
# So that a busy machine does not turn an answer into a failure.
PATIENT = {"timeout": 30, "on_failure": "raise"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(port, *command, cwd=None, log=None, **environment):
    process = subprocess.Popen(
        [str(it) for it in command],
        env=os.environ | ENVIRONMENT | environment,
        cwd=cwd,
        stderr=log,
        process_group=0,
    )
    try:
        eventually(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, f"{command} ended"
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


UVICORN = "uvicorn --port {} --log-level warning"
GUNICORN = "gunicorn --bind 127.0.0.1:{} --log-level warning"


@contextlib.contextmanager
def application(command, **environment):
    """A client of the server that the command starts. Its `log()` gives what the server
    has logged.
    """
    port = free_port()
    words = [sys.executable, "-m", *command.format(port).split()]
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.NamedTemporaryFile() as log,
        serving(port, *words, log=log, **environment),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        # So that requests are spread over the workers.
        client.headers["connection"] = "close"
        client.log = Path(log.name).read_text
        try:
            yield client
        finally:
            print(client.log())


class Redis:
    def __init__(self, port, process):
        self.port, self.process, self.url = port, process, f"redis://127.0.0.1:{port}"
        self.client = redis.Redis(port=port, host="127.0.0.1")

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def redis_server(*options, cwd=None, port=None):
    port = port or free_port()
    common = [
        "--port",
        port,
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--logfile",
        "/dev/null",
    ]
    with serving(port, "redis-server", *options, *common, cwd=cwd) as process:
        yield Redis(port, process)


@contextlib.contextmanager
def redis_cluster():
    """Two masters."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        options = ["--cluster-enabled", "yes", "--dir", folder, "--cluster-config-file"]
        buses = [free_port() for _ in range(2)]
        first, second = nodes = [
            stack.enter_context(
                redis_server(*options, f"{bus}.conf", "--cluster-port", bus)
            )
            for bus in buses
        ]
        first.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 8191)
        second.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
        second.client.execute_command(
            "CLUSTER", "MEET", "127.0.0.1", first.port, buses[0]
        )
        eventually(
            lambda: all(
                node.client.cluster("info")["cluster_state"] == "ok" for node in nodes
            )
        )
        url = f"redis+cluster://127.0.0.1:{first.port}"
        yield SimpleNamespace(url=url, port=first.port, nodes=nodes)


def run_python(source, *arguments):
    """What a program of its own prints. It must end by itself, and cleanly."""
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    ended = subprocess.run(
        command,
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout.strip()
