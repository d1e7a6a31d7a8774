"""Long work shows its progress on a terminal, and nowhere else."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
from pathlib import Path

import pytest
from conftest import shell

ERASE = "\r\033[K"
WORK = {
    "check -n 2,3": "proving the plans for one host of 2",
    "check moe --hosts 2": "proving dispatch and combine",
    "bench all_reduce -b 1K -e 2K --iters 1": "50% timing all_reduce of 2 KiB",
    "bench moe --tokens 1 --hidden 8 --experts 2 --top-k 1": "timing 1 token",
    "bench decode -n 2 --calls 1": "timing 2 ranks",
    "tune barrier": "50% pass 2 of 2: timing barrier",
    "tune --grid A=1 --repeats 1 -- echo same": "50% run 1 of A=1",
}


def on_terminal(command, columns=120, kind="xterm"):
    """All that the command writes to a terminal."""
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    with subprocess.Popen(
        command, shell=True, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": kind}
    ) as process:
        os.close(terminal)
        written = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 1 << 16):
                written += chunk
    os.close(reader)
    assert process.returncode == 0, written
    return written.decode().replace("\r\n", "\n")


def frames_in(written):
    return re.findall(r"\r\033\[K([^\r\n]+)\r(?=\r\033\[K)", written)


def report_in(written):
    """What is left without the progress lines. Each must be erased before anything else is printed."""
    return re.sub(r"\r\033\[K[^\r\n]+\r(?=\r\033\[K)", "", written).replace(ERASE, "")


@pytest.mark.parametrize(("arguments", "activity"), WORK.items())
def test_progress_leaves_only_the_report_on_a_terminal(arguments, activity):
    written = on_terminal(f"tutti {arguments}")
    assert any(activity in frame for frame in frames_in(written)), written
    report = report_in(written)
    assert "\r" not in report
    assert activity not in report
    assert report.endswith("\n")


@pytest.mark.parametrize("arguments", ["check -n 2", "bench barrier", "tune --grid A=1 -- echo same"])
def test_a_pipe_gets_no_progress(arguments):
    result = shell(f"tutti {arguments}")
    assert (result.stderr, "\033" in result.stdout) == ("", False)
    assert "\033" not in on_terminal(f"tutti {arguments} | cat")


def test_the_report_is_the_same_on_a_terminal():
    piped = shell("tutti check -n 2").stdout
    narrow = on_terminal("tutti check -n 2", columns=30)
    assert report_in(narrow) == piped == on_terminal("tutti check -n 2", kind="dumb")
    assert max(map(len, frames_in(narrow))) == 29


def test_a_redirected_report_leaves_the_progress_on_the_terminal():
    assert len(frames_in(on_terminal("tutti bench barrier > report.txt"))) == 1
    written = on_terminal("tutti bench barrier --json > report.json")
    assert (len(frames_in(written)), report_in(written)) == (1, "")
    assert len(json.loads(Path("report.json").read_text())["results"]) == 1


def test_one_long_proof_shows_life():
    frames = frames_in(on_terminal("tutti check all_reduce --hosts 512x1 --algo ring/sliced=1"))
    assert len({frame.split(" s ")[0] for frame in frames}) > 1
    assert any("512 ranks" in frame for frame in frames)
