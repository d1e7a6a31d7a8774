"""The package's imports point one way. Those in functions, in stubs and for type checkers count too."""

import ast
import graphlib
import re
from importlib.util import resolve_name

import pytest
from conftest import SOURCE

# Each may import from those before it. A module belongs to the longest name that holds it.
LAYERS = [
    "tutticcl_entry",
    "tutticcl._errors",
    "tutticcl._elements",
    "tutticcl._core",
    "tutticcl._arrays",
    "tutticcl._comm",
    "tutticcl._spawn",
    "tutticcl.groups",
    "tutticcl.moe",
    "tutticcl.jax",
    "tutticcl.torch._backend",
    "tutticcl.torch",
    "tutticcl",
    "tutticcl_entry.backend",
]


def imports_under(root):
    """For each module, the others under `root` that it imports."""
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for pattern in ("*.py", "*.pyi")
        for path in root.rglob(pattern)
    }
    graph = {}
    for module, path in paths.items():
        package = ".".join(path.parent.relative_to(root).parts)
        found = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{alias.name}" for alias in node.names]
                found |= {name if name in paths else base for name in names}
        graph[module] = found & paths.keys()
    return graph


def layer_of(module):
    return LAYERS.index(max((name for name in LAYERS if f"{module}.".startswith(f"{name}.")), key=len))


def test_no_modules_import_each_other():
    graph = imports_under(SOURCE / "python")
    assert "tutticcl._arrays.tensors" in graph["tutticcl._arrays.lookup"]
    graphlib.TopologicalSorter(graph).prepare()


def test_no_folder_imports_from_a_later_one():
    graph = imports_under(SOURCE / "python")
    assert [(a, b) for a in graph for b in graph[a] if layer_of(b) > layer_of(a)] == []


def private_names_of_torch_in(source):
    """Those that are imported, or reached from one of torch's modules."""

    def is_private(dotted):
        first, *rest = dotted.partition("(")[0].split(".")
        return first in ("torch", "dist", "c10d", "profiler", "tensor", "array") and any(
            re.match("_[^_]", part) for part in rest
        )

    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            names.append(ast.unparse(node))
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return sorted(filter(is_private, names))


def test_one_file_has_the_private_names_of_torch():
    assert private_names_of_torch_in("from torch._C import x; torch.a._b") == ["torch._C.x", "torch.a._b"]
    files = [
        path for path in (SOURCE / "python").rglob("*.py") if private_names_of_torch_in(path.read_text())
    ]
    assert [path.name for path in files] == ["torch_private.py"]


@pytest.mark.parametrize("opening", ["def late():", "if TYPE_CHECKING:"])
def test_a_hidden_circle_is_found(tmp_path, opening):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/a.py").write_text("from . import b")
    (tmp_path / "package/b.py").write_text(f"{opening}\n    from .a import name")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_under(tmp_path)).prepare()
