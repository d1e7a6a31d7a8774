"""Writes the figures and charts of the README and of docs/performance.md anew, from bench/run.json.

A figure stands between `<!-- NAME -->` and `<!-- end -->`.
Example: python bench/report.py .
"""

import argparse
import re
from pathlib import Path

from recording import SOURCE
from recording.charts import draw
from recording.texts import TEXTS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where README.md and docs are written")
    folder = parser.parse_args().folder
    (folder / "docs").mkdir(exist_ok=True)
    for page in ("README.md", "docs/performance.md"):
        text = re.sub(
            r"(<!-- ([\w -]+) -->).*?(<!-- end -->)",
            lambda found: f"{found[1]}{TEXTS[found[2]]()}{found[3]}",
            (SOURCE / page).read_text(),
            flags=re.DOTALL,
        )
        (folder / page).write_text(text)
    draw(folder / "docs")


if __name__ == "__main__":
    main()
