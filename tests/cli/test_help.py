"""What all subcommands have in common: --help, usage errors, suggestions and --json."""

import json
import re
from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, shell
from mpi_jobs import MPIS, needs

PARSER_TYPES = r"\b(TEXT|U?INT|FLOAT|ENUM|BOOLEAN|POSITIVE|NONNEGATIVE|REQUIRED|Excludes|Needs|Positionals)\b"
# The quickest report of each subcommand. Standard output of `run` and `mpi` is their program's.
REPORTS = {
    "tutti bench": "barrier --iters 1",
    "tutti bench moe": "--tokens 1 --hidden 8 --experts 2 --top-k 1",
    "tutti bench decode": "-n 2 --calls 1",
    "tutti check": "--list",
    "tutti explain": "barrier",
    "tutti tune": "--grid A=1 --repeats 1 -- echo same",
    "tutti status": "",
    "tutti trace": "calls",
    "tutti doctor": "",
}


def help_pages(command="tutti"):
    page = shell(f"{command} --help").stdout
    pages = {command: page}
    for name in re.findall(r"^  (\w+)", page.partition("Subcommands:")[2].partition("\n\n")[0], re.MULTILINE):
        pages |= help_pages(f"{command} {name}")
    return pages


def test_help_is_grouped_and_wrapped_and_shows_no_parser_types():
    pages = help_pages()
    assert "tutti bench decode" in pages
    for command, page in pages.items():
        assert not re.search(PARSER_TYPES, page), page
        assert max(map(len, page.splitlines())) <= 100, page
        assert f"\nUsage: {command} " in page
        assert "\nOptions:" not in page
    bench = " ".join(pages["tutti bench"].split())
    assert "Message sizes: -b, --minbytes SIZE The first size" in bench
    assert "The last size (default: 64M)" in bench


def test_every_report_is_also_one_json_document():
    pages = help_pages()
    assert [command for command, page in pages.items() if "\n  --json " not in page] == ["tutti", "tutti run"]
    assert set(REPORTS) == set(pages) - {"tutti", "tutti run", "tutti mpi"}
    shell("TUTTI_TRACE=calls tutti bench barrier --iters 1")
    for command, arguments in REPORTS.items():
        result = shell(f"{command} --json {arguments}")
        report = json.loads(result.stdout)
        assert (report["version"], "error" in report, result.stderr) == (1, False, ""), command
        assert len(report) > 2, command
        refusal = shell(f"{command} --json --nonsense", 2)
        assert refusal.stderr == f"tutti: {json.loads(refusal.stdout)['error']}\n"


def test_the_summary_of_an_mpi_program_is_one_line_of_json():
    needs("mpicxx.openmpi")
    shell(f"mpicxx.openmpi -DOMPI_SKIP_MPICXX {SOURCE}/examples/pi_with_mpi.cpp -o pi")
    (line,) = shell(f"{MPIS['openmpi'].launcher} -n 2 tutti mpi --json -- ./pi").stderr.splitlines()
    summary = json.loads(line)
    assert (summary["version"], summary["taken"], summary["total"]) == (1, 4, 4)
    assert {"routine": "MPI_Allreduce", "count": 2, "outcome": "taken"} in summary["calls"]


def test_json_keeps_any_bytes_of_a_message_as_text():
    result = shell(r"""tutti trace $'a"\\\n\xff' --json""", 2, errors="replace")
    assert 'a"\\' in json.loads(result.stdout)["error"]


def test_json_that_cannot_be_written_is_a_failure():
    assert "cannot write" in shell("tutti check --list --json > /dev/full", 1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -n", "--ranks needs a value"),
        ("run -n many -- true", "--ranks: 'many' is not a whole number from 1 to "),
        ("run -n 2 -n 3 -- true", "--ranks is given more than once"),
        ("status --pid -1", "--pid: '-1' is not a whole number from 1 to "),
        ("bench barrier -T soon", "--timeout: 'soon' is not a number from 0 to "),
        ("bench barrier -g 2", "--ngpus: '2' is not 1"),
        ("check barrier --list", "cannot be combined with"),
        ("trace one two", "the argument 'two' is not expected"),
    ],
)
def test_usage_errors_are_in_plain_words(arguments, message):
    errors = shell(f"tutti {arguments}", 2).stderr
    assert message in errors
    assert errors.endswith(f"See `tutti {arguments.split()[0]} --help`.\n")
    assert not re.search(PARSER_TYPES, errors)


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("tutti chekc -n 2", "check"),
        ("tutti benchmark --help", "bench"),
        ("tutti help", "--help"),
        ("tutti run -np 2 -- true", "-n"),
        ("TUTTI_ALGORITHM=ring tutti tune barrier", "TUTTI_ALGO"),
        ("tutti --verison", "--version"),
        ("tutti bench decod --calls 3", "decode"),
        ("tutti bench meo", "moe"),
        ("tutti bench moe --topk=2", "--top-k"),
        ("tutti bench --itres 5 barrier", "--iters"),
        ("tutti run --rnaks 2 -- true", "--ranks"),
        ("tutti run -n 2 --tag -- true", "--tag-output"),
        ("tutti run -n 2 --bind core -- true", "cores"),
        ("tutti check barrier --algorithm ring", "--algo"),
        ("tutti check moee", "moe"),
        ("tutti bench allreduce", "all_reduce"),
        ("tutti tune all-gather", "all_gather"),
        ("tutti explain reduce -d flaot", "float"),
        ("tutti explain reduce -o summ", "sum"),
        ("tutti explain reduce --algo mesh+rnig", "ring"),
        ("tutti explain reduce --algo ring/pipelned", "pipelined"),
        ("tutti explain reduce --link host=tcp:5us:1Gb/s", "hosts"),
        ("tutti explain reduce --link hosts=rmda:5us:1Gb/s", "rdma"),
        ("TUTTI_ALGO=brodcast:ring tutti bench barrier", "broadcast"),
        ("HCCL_ALGO=level1:nhr tutti bench barrier", "NHR"),
        ("TUTTI_LOG=debgu tutti bench barrier", "debug"),
        ("TUTTI_TRANSPORT=TCP tutti bench barrier", "tcp"),
        ("HCCL_DETERMINISTIC=ture tutti bench barrier", "true"),
        ("tutti tune --grid TUTTI_ALGO=ring,bruk -- true", "bruck"),
        ("tutti tune --base TUTTI_WAIT=awak --grid A=1 -- true", "awake"),
    ],
)
def test_a_misspelt_word_suggests_the_nearest(command, meant):
    assert f"; did you mean {meant}?" in shell(command, 2).stderr


@pytest.mark.parametrize(
    "command",
    [
        "tutti frobnicate",
        "tutti status --frobnicate",
        "tutti status -x",
        "tutti bench butterfly",
        "tutti check barrier --algo butterfly",
        "tutti explain reduce -d complex",
        "TUTTI_LOG=loud tutti bench barrier",
        "TUTTI_BUFFSIZE=2G tutti bench barrier",
        "tutti tune --grid TUTTI_XYZ=1 -- true",
    ],
)
def test_nothing_is_suggested_when_nothing_is_near(command):
    assert "did you mean" not in shell(command, 2).stderr


def test_the_library_suggests_an_algorithm_to_a_program():
    errors = shell(f"TUTTI_ALGO=halving_dubling {BUILD}/bin/average", None).stderr
    assert "did you mean halving_doubling?" in errors


def test_a_plan_file_gets_suggestions_too():
    plan = (SOURCE / "examples/pair_plan.json").read_text()
    for right, wrong in [("all_reduce", "all_reduse"), ("chunks", "chunk")]:
        Path("plan.json").write_text(plan.replace(right, wrong))
        assert f"did you mean {right}?" in shell("tutti check plan.json", 2).stderr


@pytest.mark.parametrize("arguments", ["run -n 2 -- true", "bench barrier --iters 1", "check barrier"])
def test_a_misspelt_variable_brings_one_warning(arguments):
    errors = shell(f"TUTTI_TIMOUT=5 TUTTI_OF_MY_OWN=1 tutti {arguments}").stderr
    assert errors == "tutti: TUTTI_TIMOUT is not read; did you mean TUTTI_TIMEOUT?\n"
