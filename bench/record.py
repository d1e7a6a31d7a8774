"""Runs the benchmarks of docs/performance.md on an idle machine, and stores their figures.

`make benchmark` installs and builds what it needs, and then calls it.
Example: python bench/record.py torch.json --repeats 1 --only torch
"""

import argparse
import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from recording import SOURCE
from recording.launch import CORES, PEERS, run
from recording.parts import ONCE, REPEATED

PARTS = {part.__name__: part for part in (*REPEATED, *ONCE)}


def describe_run() -> dict[str, str]:
    packages = [path.stem.rsplit("-", 2)[:2] for path in PEERS.glob("*/conda-meta/*.json")]
    versions = {package[0]: package[1] for package in packages}
    ask = "from importlib.metadata import version as of; print(of('torch'), of('deepspeed'), of('jax'))"
    torch_version, deepspeed, jax = run(PEERS / "deepspeed/bin/python", "-c", ask).split()
    debian = re.findall(r"\d[\d.]+", run("mpirun.openmpi", "--version"))[0]
    debian_mpich = re.findall(r"\d[\d.]+", run("mpichversion"))[0]
    processor = dict(
        re.findall(r"^(cpu family|model name)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    )
    return {
        "commit": run("git", "-C", SOURCE, "describe", "--always", "--dirty").strip(),
        "machine": f"{CORES} cores of {processor['model name']} of family {processor['cpu family']}",
        "peers": f"Intel MPI {versions['impi_rt']}, Open MPI {debian} and {versions['openmpi']}, "
        f"UCC {versions['ucc']}, MPICH {debian_mpich} and {versions['mpich']}, "
        f"torch {torch_version}, DeepSpeed {deepspeed} and JAX {jax}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="the JSON file to write")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    arguments = parser.parse_args()
    if not PEERS.exists():
        raise SystemExit(f"{PEERS} is missing; run `make benchmark`")

    facts, figures = describe_run(), defaultdict(list)
    for repeat in range(arguments.repeats):
        for part in arguments.only:
            if repeat > 0 and PARTS[part] in ONCE:
                continue
            print(f"{part}, {repeat + 1} of {arguments.repeats}", file=sys.stderr, flush=True)
            for name, value in PARTS[part]():
                figures[name].append(value)
            # After each part, so that a late failure does not lose the figures so far.
            lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in (facts | figures).items()]
            arguments.file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
