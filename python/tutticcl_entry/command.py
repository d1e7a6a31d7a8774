"""Starts the `tutti` command that the wheel carries."""

import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    package = importlib.util.find_spec("tutticcl")
    folders = (package and package.submodule_search_locations) or []
    # Python ignores these two, and the ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    for command in (Path(folder, "bin", "tutti") for folder in folders):
        if command.exists():
            os.execv(command, ["tutti", *sys.argv[1:]])
    sys.exit("tutti: the command is missing from the package tutticcl; install that again")
