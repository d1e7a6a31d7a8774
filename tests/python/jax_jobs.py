"""Jobs whose every rank is a fresh interpreter, since JAX can be started only once and cannot fork."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

JAX_MARKS = [
    pytest.mark.skipif(not find_spec("jax"), reason="`make test` installs JAX"),
    pytest.mark.usefixtures("jax_environment"),
]
slow = pytest.mark.slow

START = """
import os, sys, time
import tutticcl.jax
tutticcl.jax.initialize()
import jax
from jax_checks import *
rank = jax.process_index()
"""
# As if jaxlib had been stripped.
WITHOUT_SYMBOLS = "import tutticcl.jax\ntutticcl.jax._jaxlib.find_symbols = lambda *_: {}\n"
LISTENERS = """
import subprocess
def listeners():
    table = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True).stdout
    own = [line.split()[3] for line in table.splitlines() if f"pid={os.getpid()}," in line]
    return sorted(place.rpartition(":")[0].strip("[]").removeprefix("::ffff:") for place in own)
"""


def program(text, start=START):
    return start + textwrap.dedent(text)


def lines_of(result):
    return sorted(result.stdout.splitlines())


@contextlib.contextmanager
def ranks_by_hand(text, n, each=lambda rank: {}):
    """With no launcher that would end the others when one fails."""
    Path("script.py").write_text(text)
    job = os.environ | {"TUTTI_JOB": secrets.token_hex(8), "TUTTI_WORLD_SIZE": str(n)}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(n):
            process = subprocess.Popen(
                [sys.executable, "script.py"],
                env=job | {"TUTTI_RANK": str(rank), "TUTTI_LOCAL_WORLD_SIZE": str(n)} | each(rank),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield ranks


def end_of(process):
    """Well within Tutti's timeout and those of JAX."""
    printed = process.communicate(timeout=40)[0]
    return process.returncode, printed


def ends_by_hand(text, n, **options):
    with ranks_by_hand(text, n, **options) as ranks:
        return [end_of(process) for process in ranks]


def isolated():
    """A prefix that keeps a command off the network. Gloo listens where the host's name leads."""
    command = ["unshare", *["--map-root-user"] * (os.geteuid() != 0), "--net", "--uts"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], check=False).returncode:
        pytest.skip("network namespaces are not allowed here")
    prepare = "hostname localhost && PATH=$PATH:/usr/sbin:/sbin ip link set lo up"
    return [*command, "sh", "-c", f'{prepare} && exec "$@"', "sh"]
