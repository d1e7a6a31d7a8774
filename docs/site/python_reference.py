"""Keeps the package's private modules and constructors out of AutoAPI's pages."""

import re
from collections.abc import Iterable
from typing import Any

from jinja2 import Environment
from sphinx.application import Sphinx
from sphinx.config import Config

# Programs get these objects from a function, so the constructors take private arguments.
MADE_BY_THE_PACKAGE = {"Batch", "Communicator", "Nonblocking", "Pending", "ProcessGroup", "Request", "Window"}
# Its one class is shown in tutticcl.torch.deep_ep.
REPEATED_MODULE = "tutticcl.torch.deep_ep.buffer"


def with_public_names(signature: str, objects: Iterable[Any]) -> str:
    """Turns `tutticcl._comm.window.Window` into `tutticcl.Window`, or a bare name if it is not exported."""

    def public_name(private: re.Match[str]) -> str:
        exports = (
            each.id for each in objects if each.obj.get("original_path") == private[0] and each.display
        )
        return next((f"~{export}" for export in exports), private[0].rpartition(".")[2])

    return re.sub(r"tutticcl(\.\w+)*\._\w+(\.\w+)+", public_name, signature)


def as_written(signature: str) -> str:
    """Undoes what AutoAPI spells out."""
    return re.sub(r"collections\.abc\.|typing_extensions\.", "", signature).replace("Ellipsis", "...")


def skip_repeated_module(app: Sphinx, kind: str, name: str, obj: Any, skip: bool, options: Any) -> bool:
    return skip or name == REPEATED_MODULE


def extend_templates(app: Sphinx, config: Config) -> None:
    def public(signature: str) -> str:
        return with_public_names(as_written(signature), app.env.autoapi_all_objects.values())

    def extend(templates: Environment) -> None:
        templates.filters["public"] = public
        templates.globals["made_by_the_package"] = MADE_BY_THE_PACKAGE

    config.autoapi_prepare_jinja_env = extend


def setup(app: Sphinx) -> None:
    app.connect("config-inited", extend_templates)
    app.connect("autoapi-skip-member", skip_repeated_module)
