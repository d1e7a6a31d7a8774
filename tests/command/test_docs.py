"""Runs the examples in the docs.

A `console` block is run, and must print the lines that it shows; `...` stands for any text. A block in
C, C++, Python or CMake must be part of a file in examples/, all of which are built and run. An `sh` block
holds make commands, which the CI script runs for real, or the pip command that the package's tests try.
"""

import os
import re

import pytest
from conftest import BUILD, SOURCE, shell

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
BLOCKS = [
    pytest.param(language, text, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, (language, text) in enumerate(
        re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )
]


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    shell(f"{SOURCE}/build/torch-env/bin/python {SOURCE}/tests/python/tiny_models.py qwen3_moe {folder}")
    return folder


def run_session(text):
    for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, *shown = exchange.splitlines()
        status = 1 if any(line.startswith(("tutti run: rank", "error[")) for line in shown) else 0
        printed = shell(f"exec 2>&1; {command}", status).stdout
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", printed, re.MULTILINE), printed


@pytest.mark.parametrize(("language", "text"), BLOCKS)
def test_example(language, text, tmp_path, prefix, monkeypatch, request):
    if language == "console":
        (tmp_path / "examples").symlink_to(SOURCE / "examples")
        (tmp_path / "build").mkdir()
        (tmp_path / "build" / "release").symlink_to(BUILD)
        monkeypatch.setenv("PREFIX", str(prefix))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(prefix / "lib"))
        if "nvcc -std" in text:
            request.getfixturevalue("fake_gpu")
        if re.search(r"\bpython\b", text):
            environment = SOURCE / "build" / "torch-env"
            if not environment.exists():
                pytest.skip("`make test` installs torch and the wheel")
            (tmp_path / "bench").symlink_to(SOURCE / "bench")
            monkeypatch.setenv("PATH", str(environment / "bin"), prepend=os.pathsep)
            monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
            if "$MODEL" in text:
                monkeypatch.setenv("MODEL", str(request.getfixturevalue("tiny_model")))
        run_session(text)
    elif language == "sh":
        for command in text.splitlines():
            if command.startswith("pip install . "):
                continue
            assert command.startswith("make ")
            shell(command.replace("make ", "make --dry-run ", 1), cwd=SOURCE)
    elif language != "text":
        sources = [" ".join(path.read_text().split()) for path in (SOURCE / "examples").glob("*.*")]
        assert any(" ".join(text.split()) in source for source in sources)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_function_is_documented():
    for header, page in [("tutti.h", "api.md"), ("moe.h", "moe.md"), ("cuda.h", "cuda.md")]:
        manual = (SOURCE / "docs" / page).read_text()
        functions = re.findall(
            r"\b(tutti_\w+?)(?:_async)?\(", (SOURCE / "include/tutti" / header).read_text()
        )
        assert [name for name in functions if f"`{name}`" not in manual] == []


def test_settings_page_matches_the_table():
    defaults, aliases = {}, []
    for line in shell("tutti --help").stdout.splitlines():
        if setting := re.fullmatch(r"  (TUTTI_\w+) .*?(?: \(default (.+)\))?", line):
            defaults[setting[1]] = setting[2] or ""
        elif alias := re.fullmatch(r" +alias (\w+)", line):
            aliases.append((alias[1], list(defaults)[-1]))
    assert aliases

    page = (SOURCE / "docs" / "settings.md").read_text()
    assert dict(re.findall(r"^\| `(TUTTI_\w+)` \|[^|]*\| (?:`(\w+)` )?\|", page, re.MULTILINE)) == defaults
    assert re.findall(r"^\| `((?:[HN]CCL|GLOO)_\w+)` \| `(\w+)` \|", page, re.MULTILINE) == aliases
