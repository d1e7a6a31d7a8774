"""Variables that a library reads as it starts, and that the program and its children should not notice."""

import contextlib
import os
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def changed_environment(is_hidden: Callable[[str], bool], **added: str) -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if is_hidden(name) or name in added}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
        os.environ.update(hidden)
