"""Runs Doxygen on the public headers, and writes a page for each of their groups."""

import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from pages import CHECKOUT
from sphinx.application import Sphinx
from sphinx.builders import Builder
from sphinx.config import Config
from sphinx.util import logging

PAGE = """\
# {title}

```{{doxygengroup}} {name}
:desc-only:
:no-title:
```

```{{doxygengroup}} {name}
:content-only:
:members:
```
"""


def write_pages(app: Sphinx, config: Config) -> None:
    environment = {**os.environ, "DOXYGEN_OUTPUT": str(app.srcdir)}
    command = ["doxygen", str(app.confdir / "Doxyfile")]
    run = subprocess.run(
        command, cwd=CHECKOUT, env=environment, stderr=subprocess.PIPE, text=True, check=True
    )
    for warning in run.stderr.splitlines():
        logging.getLogger(__name__).warning(warning)
    parsed = Path(app.srcdir, "xml")
    config.breathe_projects = {config.breathe_default_project: str(parsed)}
    for file in parsed.glob("group__*.xml"):
        group = ElementTree.parse(file)
        name, title = group.findtext("compounddef/compoundname"), group.findtext("compounddef/title")
        (app.srcdir / f"docs/reference/{name}.md").write_text(PAGE.format(name=name, title=title))


def unlist_parameters(app: Sphinx, _: Builder) -> None:
    """Sphinx would give each parameter of a function a search result of its own."""
    for language in ("c", "cpp"):
        domain = app.env.domains[language]
        listed = [entry for entry in domain.get_objects() if not entry[2].endswith("Param")]
        domain.get_objects = listed.__iter__


def setup(app: Sphinx) -> None:
    app.setup_extension("pages")
    app.connect("config-inited", write_pages)
    app.connect("write-started", unlist_parameters)
