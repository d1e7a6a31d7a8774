"""Runs the examples in the docs.

A `console` block is run, and must print the lines that it shows; `...` stands for any text. A block in
C, C++, Python or CMake must be part of a file in examples/, all of which are built and run. An `sh` block
is run with make's `--dry-run`, since the CI script runs those targets for real, and without the pip command,
which the package's tests try.
"""

import os
import re
from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, shell

PAGES = [SOURCE / "README.md", SOURCE / "CONTRIBUTING.md", *sorted((SOURCE / "docs").glob("*.md"))]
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
        if "HWLOC_SYNTHETIC" in text:
            monkeypatch.delenv("HWLOC_COMPONENTS")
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
        commands = re.sub(r"^pip install \. .*", "", text, flags=re.MULTILINE)
        shell(f'set -e; make() {{ command make --dry-run "$@"; }}\n{commands}', cwd=SOURCE)
    elif language != "text":
        sources = [" ".join(path.read_text().split()) for path in (SOURCE / "examples").glob("*.*")]
        assert any(" ".join(text.split()) in source for source in sources)


def test_every_page_opens_with_an_example():
    openings = {page.name: page.read_text().partition("\n## ")[0] for page in PAGES}
    assert [name for name, text in openings.items() if not re.search("^```(console|sh)$", text, re.M)] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_settings_page_comes_from_the_table():
    page = (SOURCE / "docs" / "settings.md").read_text()
    without_rows = re.sub(r"^\| `\w+` \|.*\|.*\|.*\|\n", "", page, flags=re.MULTILINE)
    assert "| `TUTTI_BUFFSIZE` |" not in without_rows
    assert shell(f"{BUILD}/bin/settings_page", input=without_rows).stdout == page, "run `make docs`"


def test_the_figures_and_charts_come_from_the_stored_run():
    environment = SOURCE / "build" / "torch-env"
    if not environment.exists():
        pytest.skip("`make test` installs matplotlib")
    shell(f"{environment}/bin/python {SOURCE}/bench/report.py .")
    for page in ("README.md", "docs/performance.md"):
        assert Path(page).read_text() == (SOURCE / page).read_text(), "run `make docs`"
    for chart in ("docs/mpi.svg", "docs/torch.svg"):
        drawn, stored = (
            re.findall(r">([^<>]+)</text>", (root / chart).read_text()) for root in (Path(), SOURCE)
        )
        assert "64 MiB" in drawn
        assert drawn == stored, "run `make docs`"


def test_every_help_has_an_example(prefix):
    def subcommands(command):
        listed = shell(f"{command} --help").stdout.partition("Subcommands:")[2].partition("\n\n")[0]
        names = re.findall(r"^  (\w+)", listed, re.MULTILINE)
        return [command, *(each for name in names for each in subcommands(f"{command} {name}"))]

    commands = subcommands("tutti")
    assert "tutti bench moe" in commands
    scripts = [*SOURCE.glob("scripts/*"), *SOURCE.glob("bench/*"), *prefix.glob("lib/tutti/compat/bin/*cc")]
    commands += [path for path in scripts if path.is_file() and os.access(path, os.X_OK)]
    benchmarks = [BUILD / "bin" / path.stem for path in SOURCE.glob("bench/*.cpp")]
    python = SOURCE / "build/torch-env/bin/python"
    commands += [f"{python} {path}" for path in SOURCE.glob("bench/*.py") if python.exists()]
    for command in commands + benchmarks:
        assert re.search(r"^Examples?: ", shell(f"{command} --help").stdout, re.MULTILINE), command
