"""JAX's collectives on Tutti."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import tutticcl
from conftest import SOURCE, run, run_script
from jax_jobs import JAX_MARKS, START, WITHOUT_SYMBOLS, ends_by_hand, isolated, lines_of, program, slow

pytestmark = JAX_MARKS


@pytest.mark.parametrize("n", [2, 3, pytest.param(4, marks=slow), pytest.param(5, marks=slow)])
def test_every_collective_in_every_type(n):
    text = f"""
        print(check_collectives(range({n})), check_collectives(range({n}), block=100_003, only="float32"))
        check_sharded_jit(range({n}))
    """
    result = run_script(program(text), n, JAX_ENABLE_X64="1")
    assert (lines_of(result), result.stderr) == (["99 8"] * n, "")


@pytest.mark.parametrize("only", ["int32", pytest.param(None, marks=slow)])
def test_a_mesh_of_two_by_two(only):
    text = f"""
        print(*(check_collectives([[0, 1], [2, 3]], axis, only={only!r}) for axis in "xy"))
        # One of its rows is a group already, and the other is not.
        assert check_collectives([[0, 1], [3, 2]], "y", only="int32") == 7
        check_sharded_jit([[0, 1], [2, 3]])
    """
    result = run_script(program(text), 4, JAX_ENABLE_X64="1")
    assert lines_of(result) == ["7 7" if only else "99 99"] * 4


def test_meshes_over_some_of_the_processes():
    """To MPI, rank 2's request for the second group looks like a part of the first."""
    text = """
        for ranks in [0, 1], [0, 1, 2], [0, 2], [2, 1]:
            if rank in ranks:
                assert sum_of_ranks(ranks=ranks) == sum(ranks) + len(ranks)
        print(check_collectives([2, 0], only="uint8"))
    """
    assert lines_of(run_script(program(text, "import jax" + START), 3)) == ["0", "7", "7"]


@slow
def test_freed_memory_is_kept_unless_the_user_has_tuned_the_heap():
    text = """
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        arrays = [np.ones(20 << 20, np.uint8) for _ in range(8)]
        before = resident()
        del arrays
        print(before - resident() < 20 << 20)
    """
    tuned = {"MALLOC_TRIM_THRESHOLD_": "131072"}
    assert ends_by_hand(program(text), 2, each=lambda rank: tuned if rank else {}) == [
        (0, "True\n"),
        (0, "False\n"),
    ]


def test_what_xla_cannot_express_is_explained_and_so_is_a_mismatch():
    text = """
        for options in {"dtype": "float16"}, {}, {"count": 5 + rank}:
            try:
                print(sum_of_ranks(**options))
            except jax.errors.JaxRuntimeError as error:
                print(str(error).splitlines()[0])
    """
    for status, printed in ends_by_hand(program(text), 2, each=lambda _: {"TUTTI_LOG": "off"}):
        narrow, plain, mismatch = printed.splitlines()
        assert "Unsupported primitive type for reduction: f16" in narrow
        assert (status, plain) == (0, "3")
        assert re.search(r"Tutti: the ranks disagree .*count 5, f32.*count 6, f32", mismatch)


def test_counts_that_would_overflow_are_refused_when_compiled():
    text = """
        mesh = mesh_of([0, 1])
        def verdict(collective, elements):
            program = jax.jit(jax.shard_map(collective, mesh=mesh, in_specs=P("x"), out_specs=P("x")))
            try:
                program.lower(jax.ShapeDtypeStruct((2 * elements,), np.int16)).compile()
            except tutticcl.UnsupportedError as error:
                return int(str(error).split()[4])
            return "fits"
        for collective, limit in [
            (lambda x: lax.psum(x, "x"), 2**31),
            (lambda x: lax.all_gather(x, "x", tiled=True), 2**31),
            (lambda x: lax.psum_scatter(x, "x", tiled=True), 2**32),
            (lambda x: lax.ppermute(x, "x", [(0, 1), (1, 0)]), 2**30),
            (lambda x: lax.all_to_all(x, "x", 0, 0, tiled=True), 2**31),
        ]:
            print(*(verdict(collective, elements) for elements in (limit - 2, limit, 2 * limit)))
    """
    assert lines_of(run_script(program(text), 2)) == [f"fits {2**31} {2**32}"] * 10


@slow
def test_a_jaxlib_without_symbols_serves_whole_meshes_and_explains_the_others():
    text = """
        print(*(check_collectives([[0, 2], [3, 1]], axis, only="int32") for axis in "xy"))
        assert check_collectives([[0], [1], [2], [3]], "y", only="int32") == 7
        try:
            sum_of_ranks(ranks=[1, 2] if rank in (1, 2) else [0, 1, 3])
        except jax.errors.JaxRuntimeError as error:
            print("every mesh must span all of them" in str(error))
    """
    result = run_script(program(text, WITHOUT_SYMBOLS + START), 4)
    assert lines_of(result) == ["7 7"] * 4 + ["True"] * 4
    assert "does not show who is in a group" in result.stderr.splitlines()[0]


def test_the_extension_has_every_name_that_jaxlib_looks_up():
    (folder,) = find_spec("jaxlib").submodule_search_locations
    wanted, exported = (
        set(run("grep", "-aoE", r"MPIX?ABI_\w+", file, LC_ALL="C").stdout.split())
        for file in (Path(folder, "libjax_common.so"), tutticcl._core.__file__)
    )
    assert len(wanted) > 600
    assert wanted <= exported


@slow
def test_jaxs_helpers_for_several_processes_work():
    text = """
        from jax.experimental import multihost_utils as helpers
        helpers.sync_global_devices("start")
        print(helpers.process_allgather(np.array(rank)), helpers.broadcast_one_to_all(np.array(rank + 5)),
              jax.pmap(lambda x: lax.psum(x, "i"), "i")(np.array([rank]))[0])
    """
    assert lines_of(run_script(program(text), 3)) == ["[0 1 2] 5 3"] * 3


@slow
def test_the_benchmark_runs():
    command = ["tutti", "run", "-n", "3", "--", "python", SOURCE / "bench" / "jax_versus_gloo.py"]
    printed = run(*isolated(), *command, "--turns", "1", "--largest", "1024").stdout
    assert len(re.findall(r"^ *\w+ +(8|1024) ", printed, re.MULTILINE)) == 10
