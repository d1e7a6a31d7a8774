"""Fills Sphinx's source folder with the manual, and with a page for each file that the manual links to.

The folder has the checkout's layout, so a link that works on GitHub needs no rewriting. Sphinx resolves a
link to `examples/ring.cpp` to the page `examples/ring.cpp.md`.
"""

import re
import shutil
from pathlib import Path

from pygments.lexers import find_lexer_class_for_filename
from sphinx.application import Sphinx
from sphinx.config import Config

CHECKOUT = Path(__file__).resolve().parents[2]
# Sphinx warns of any page without this that is missing from the navigation.
OUTSIDE_THE_MANUAL = "---\norphan: true\nnosearch: true\n---\n"
LARGEST_LISTING_BYTES = 100_000


def is_shown_as_text(file: Path) -> bool:
    return file.suffix not in (".png", ".svg") and file.stat().st_size <= LARGEST_LISTING_BYTES


def listing(file: Path) -> str:
    lexer = find_lexer_class_for_filename(file.name)
    language = lexer.aliases[0] if lexer else "text"
    return f"# {file.relative_to(CHECKOUT)}\n\n`````{language}\n{file.read_text()}`````\n"


def folder_listing(folder: Path) -> str:
    names = sorted(path.name for path in folder.iterdir() if not path.name.startswith((".", "__pycache__")))
    return f"# {folder.relative_to(CHECKOUT)}\n\n" + "".join(f"- `{name}`\n" for name in names)


def linked_from(page: Path) -> set[Path]:
    """Leaves out the targets that do not exist, which Sphinx then reports."""
    targets = {(page.parent / link).resolve() for link in re.findall(r"\]\(([^)#]+)", page.read_text())}
    return {target for target in targets if target.exists()}


def gather(app: Sphinx, _: Config) -> None:
    manual = {*CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("docs/reference/*.md")}
    manual |= {CHECKOUT / "CHANGELOG.md", CHECKOUT / "CONTRIBUTING.md"}
    found = sorted(manual)
    for path in found:
        copy = app.srcdir / path.relative_to(CHECKOUT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".md":
            copy.write_text(("" if path in manual else OUTSIDE_THE_MANUAL) + path.read_text())
            found.extend(sorted(linked_from(path).difference(found)))
        elif path.is_dir():
            Path(f"{copy}.md").write_text(OUTSIDE_THE_MANUAL + folder_listing(path))
        elif is_shown_as_text(path):
            Path(f"{copy}.md").write_text(OUTSIDE_THE_MANUAL + listing(path))
        else:
            shutil.copyfile(path, copy)
    with (app.srcdir / "docs/index.md").open("a") as front_page:
        front_page.write("\n" + (app.confdir / "navigation.md").read_text())


def setup(app: Sphinx) -> None:
    app.connect("config-inited", gather)
