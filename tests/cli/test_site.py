"""Builds the manual's site, in which any warning or broken link is an error, and looks at what it holds."""

import ast
import html
import json
import re
import shutil

import pytest
from conftest import SOURCE, shell

PACKAGE = SOURCE / "python"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not shutil.which("doxygen"):
        pytest.skip("`scripts/install-packages docs` installs Doxygen")
    folder = tmp_path_factory.mktemp("site")
    shell(f"{SOURCE}/scripts/build-site {folder}")
    return folder


@pytest.fixture(scope="module")
def reference(site):
    return "".join(page.read_text() for page in (site / "docs/reference").rglob("*.html"))


@pytest.fixture(scope="module")
def described(reference):
    """The ids of the entries that have text of their own. That of a member does not count."""
    entries = re.findall(
        r'<dt class="sig [^"]*" id="([^"]+)">.*?</dt>\s*<dd>(.*?)(?=<dl|</dd>)', reference, re.DOTALL
    )
    return {name for name, body in entries if text_of(body).strip()}


def text_of(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def public_names(file):
    """What a module exports, or else defines."""
    body = ast.parse(file.read_text()).body
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    names = [node.name for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    return [name for name in names if not name.startswith("_")]


def public_methods(name):
    """Those of the package's class of that name. Classes that extend torch's are left to torch's manual."""
    return [
        method.name
        for file in PACKAGE.glob("tutticcl/**/*.py")
        if f"class {name}" in file.read_text()
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef) and node.name == name and not name.startswith("ProcessGroup")
        for method in node.body
        if isinstance(method, ast.FunctionDef) and not method.name.startswith("_")
    ]


def test_every_c_function_is_described(described):
    headers = "".join(header.read_text() for header in (SOURCE / "include/tutti").glob("*.h"))
    functions = re.findall(r"^TUTTI_API [^(]*\b(tutti_\w+)\(", headers, re.MULTILINE)
    assert {"tutti_barrier_async", "tutti_moe_create", "tutti_cuda_free"} < set(functions)
    assert [name for name in functions if f"c.{name}" not in described] == []


def test_every_python_name_is_described(described):
    files = {
        ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file
        for file in PACKAGE.glob("tutticcl/**/*.py")
    }
    names = {
        f"{module}.{name}".replace("deep_ep.buffer.", "deep_ep.")
        for module, file in files.items()
        if "._" not in module
        for name in public_names(file)
    } - set(files)
    names |= {f"{name}.{method}" for name in names for method in public_methods(name.rpartition(".")[2])}
    names |= {f"tutticcl.Communicator.{method}" for method in public_methods("Calls")}
    assert {"tutticcl.init", "tutticcl.Communicator.barrier", "tutticcl.torch.elastic.ElasticWorld"} < names
    assert sorted(names - described) == []


def test_the_reference_shows_no_private_name(reference):
    assert re.findall(r"tutticcl[\w.]*\._[a-z]\w+|\b_core\b|detail::\w+", text_of(reference)) == []


def test_every_page_is_in_the_navigation(site):
    sidebar = (
        (site / "docs/index.html").read_text().partition('class="sidebar-tree"')[2].partition("</aside>")[0]
    )
    parts = re.findall(r'class="caption-text">([^<]+)', sidebar)
    assert parts == ["Getting started", "Guides", "Operating", "Reference", "Internals"]
    pages = {f"{page.stem}.html" for page in SOURCE.glob("docs/*.md")} - {"index.html"}
    pages |= {"../CHANGELOG.html", "../CONTRIBUTING.html"}
    pages |= {str(page.relative_to(site / "docs")) for page in (site / "docs/reference").rglob("*.html")}
    assert pages - set(re.findall(r'href="([^"]+)"', sidebar)) == set()


def test_the_search_finds_functions(site):
    index = json.loads(
        (site / "searchindex.js").read_text().removeprefix("Search.setIndex(").removesuffix(")")
    )

    def pages_of(prefix, name):
        return {index["docnames"][entry[0]] for entry in index["objects"][prefix] if entry[-1] == name}

    assert pages_of("", "tutti_all_reduce") == {"docs/reference/collectives"}
    assert "tutti_all_reduce" not in index["objects"], "its parameters would crowd the results"
    assert pages_of("tutticcl.Communicator", "all_reduce") == {"docs/reference/tutticcl/index"}


def test_pages_load_and_link_only_files_of_the_site(site):
    for page in site.rglob("*.html"):
        markup = page.read_text()
        loaded = re.findall(r'<(?:script|img|link)\b[^>]*?\b(?:src|href)="([^"?#]+)', markup)
        linked = re.findall(r'<a\b[^>]*?\bhref="(?!https?:)([^"?#]+)', markup)
        assert [file for file in {*loaded, *linked} if not (page.parent / file).is_file()] == [], page


def test_shows_examples_charts_and_figures(site):
    assert "tutti_reduce_scatter(comm" in text_of((site / "examples/reduce_scatter.c.html").read_text())
    performance = (site / "docs/performance.html").read_text()
    assert re.search(r'<img [^>]*src="[^"]*mpi\.svg"', performance)
    assert "<table" in performance
    assert "&lt;!--" not in performance
