import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, shell


def test_exports_exactly_the_public_api(prefix):
    headers = "".join(header.read_text() for header in (prefix / "include/tutti").glob("*.h"))
    declared = set(re.findall(r"TUTTI_API [^(]*\b(tutti_\w+)\(", headers))
    symbols = shell(f"nm -D --defined-only --format=just-symbols {prefix}/lib/libtutti.so").stdout.split()
    assert {symbol.split("@")[0] for symbol in symbols} == {*declared, "TUTTI_0"}


def test_names_no_path_of_the_build(prefix):
    shell(f"grep -rlF -e {BUILD} -e {prefix.parent} {prefix}", status=1)
    assert str(prefix) in shell("ldd $(command -v tutti) | grep libtutti").stdout


def test_serves_a_strict_c99_program_through_pkg_config(prefix):
    flags = f"$(pkg-config --cflags --libs tutti) -Wl,-rpath,{prefix}/lib"
    shell(
        f"cc -std=c99 -pedantic -Wall -Wextra -Werror {SOURCE}/examples/reduce_scatter.c {flags} -o program"
    )
    assert shell("./program").stdout == "rank 0 of 1: 0 1 2 3\n"


def test_serves_a_separate_cmake_project():
    shell(f"cmake -S {SOURCE}/examples -B . -G Ninja && cmake --build . --target ring")
    assert shell("./ring").stdout == "received 12 10 11\n"


@pytest.fixture
def private_apt(tmp_path, monkeypatch):
    """The real apt on folders of its own, with one package on offer and a dpkg that only takes notes."""
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        pytest.skip("the script needs apt, and would call sudo")
    Path("etc/apt").mkdir(parents=True)
    for folder in ("cache/apt/archives/partial", "lib/apt/lists/partial", "lib/dpkg", "log/apt"):
        Path("var", folder).mkdir(parents=True)
    Path("var/lib/dpkg/status").touch()
    Path("ccache.deb").write_text("x")
    Path("Packages").write_text(
        "Package: ccache\nVersion: 1\nArchitecture: all\nFilename: ccache.deb\nSize: 1\n"
        f"SHA256: {hashlib.sha256(b'x').hexdigest()}\n"
    )
    Path("etc/apt/sources.list").write_text(f"deb [trusted=yes] file:{tmp_path} ./\n")
    Path("dpkg").write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/notes\n')
    Path("dpkg").chmod(0o755)
    Path("apt.conf").write_text(
        f'Dir "{tmp_path}"; Dir::State::status "{tmp_path}/var/lib/dpkg/status";\n'
        f'Dir::Bin::dpkg "{tmp_path}/dpkg"; APT::Sandbox::User "root";\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path / "var/lib/dpkg"))


@pytest.mark.usefixtures("private_apt")
@pytest.mark.parametrize("lock", ["lib/apt/lists/lock", "lib/dpkg/lock-frontend", "cache/apt/archives/lock"])
def test_packages_are_installed_once_a_held_lock_is_free(lock):
    with Path("var", lock).open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        command = [SOURCE / "scripts/install-packages", "cache"]
        script = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert script.stdout.readline().endswith("apt-get: ccache\n")
        assert re.match(f"Waiting .*{lock}.* process {os.getpid()}", script.stdout.readline())
    assert script.wait() == 0
    assert "ccache.deb" in Path("notes").read_text()


@pytest.mark.usefixtures("private_apt")
def test_other_errors_of_apt_end_the_installation():
    assert "Unable to locate package" in shell(f"{SOURCE}/scripts/install-packages fuzz", status=1).stderr
