import re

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
