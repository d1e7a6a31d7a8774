"""Builds and runs other vendors' programs against the installed drop-in layer."""

import ctypes
import json
import re
import sys
from pathlib import Path

import pytest
from conftest import SOURCE, is_public, shell

EXAMPLES = SOURCE / "examples"
REAL_NCCL = Path("/usr/local/cuda/include/nccl.h")
HCCL_FLAGS = (
    "-std=c++11 -Wall -Werror -I$ASCEND_HOME_PATH/include -L$ASCEND_HOME_PATH/lib64 -lhccl -lascendcl"
)
GROUPS = f"{sys.executable} {EXAMPLES}/hcom_groups.py"
GROUPS_OF_FOUR = [f"rank {rank} of 4 is {rank // 2} of 2, with 2 on its host" for rank in range(4)]


def lines(result):
    return sorted(result.stdout.splitlines())


def cuda_program(sourced, body):
    Path("program.cu").write_text(f"#include <nccl.h>\nint main() {{ {body} }}\n")
    sourced("nvcc program.cu -o program -lnccl")


def test_an_rccl_client_runs_as_typed(sourced):
    sourced(
        f"cp {EXAMPLES}/rccl_reduce_scatter.cu prog.cu && "
        "hipcc prog.cu -o prog -I /opt/mpi/include -L /opt/mpi/lib/ -lmpi -L /opt/dtk/lib/ -lrccl"
    )
    result = shell("mpirun -np 8 --allow-run-as-root --oversubscribe --quiet ./prog")
    sums = [" ".join(str(2800 + 8 * (4 * rank + index)) for index in range(4)) for rank in range(8)]
    assert lines(result) == [f"rank {rank}: {sums[rank]}" for rank in range(8)]
    assert result.stderr == ""


def test_hcom_needs_no_init_call(sourced):
    assert lines(shell(f"tutti run --compat -n 4 -- {GROUPS}")) == GROUPS_OF_FOUR
    assert lines(sourced(f"mpirun -np 4 {GROUPS}")) == GROUPS_OF_FOUR
    assert lines(sourced(GROUPS)) == ["rank 0 of 1 is 0 of 1, with 1 on its host"]


def test_hcom_waits_for_no_peer(sourced):
    alone = sourced(f"RANK_TABLE_FILE={EXAMPLES}/rank_table.json RANK_ID=3 {GROUPS}")
    assert lines(alone) == ["rank 3 of 4 is 1 of 2, with 1 on its host"]
    assert lines(shell(f"tutti run --compat -n 4 -- sh -c '[ $RANK != 2 ] || {GROUPS}'")) == [
        GROUPS_OF_FOUR[2]
    ]


def test_hccl_runs_with_a_thread_for_each_device(sourced):
    result = sourced(f"c++ {EXAMPLES}/hccl_threads.cpp {HCCL_FLAGS} && TUTTI_HOST_DEVICES=5 ./a.out")
    assert lines(result) == [f"rank {rank} of 5: 10" for rank in range(5)]


def test_hccl_times_itself_under_mpi(sourced):
    flags = f"-DOMPI_SKIP_MPICXX {HCCL_FLAGS} -lacl_rt -lmsprofiler -lhcomm"
    printed = sourced(f"mpicxx {EXAMPLES}/hccl_timed.cpp {flags} && mpirun -np 3 ./a.out").stdout
    assert float(re.fullmatch(r"sum 6, (.*) ms for each call\n", printed)[1]) > 0


def test_ctypes_passes_the_id_by_value(sourced):
    assert sourced(f"{sys.executable} {EXAMPLES}/nccl_ctypes.py").stdout == "[111, 111, 111]\n"


@pytest.mark.parametrize("interpreter", ["bash -u", "dash -eu"])
def test_env_sh_sets_what_the_command_sets(root, interpreter):
    names = re.findall(r'(\w+)="\$tutti_compat', (root / "env.sh").read_text())
    show = f"printenv {' '.join(names)}"
    printed = shell(f"{interpreter} -c '. {root}/env.sh; {show}'").stdout
    assert printed == shell(f"tutti run --compat -n 1 -- {show}").stdout
    values = dict(zip(names, printed.splitlines(), strict=True))
    assert values["LD_LIBRARY_PATH"] == f"{root}/lib"
    assert values["ASCEND_HOME_PATH"] == values["ROCM_PATH"] == values["CUDA_HOME"] == str(root)


def test_every_header_is_clean_by_itself(root):
    headers = [path for path in (root / "include").rglob("*.h") if is_public(path)]
    flags = f"-Wall -Wextra -pedantic -Werror -fsyntax-only -I{root}/include"
    for header in headers:
        shell(f"echo 'int main(void);' | cc -std=c99 {flags} -include {header} -x c -")
    Path("all.cpp").write_text("".join(f'#include "{path}"\n' for path in headers))
    shell(f"c++ -std=c++11 {flags} all.cpp")


def test_the_compilers_take_device_flags_and_separate_steps(sourced):
    Path("a b.hip").write_text("int count() { int n = 0; hipGetDeviceCount(&n); return n; }\n")
    Path("main.cu").write_text("int count();\nint main() { return count() + cudaDeviceSynchronize(); }\n")
    sourced("hipcc -c --offload-arch=gfx90a -fgpu-rdc 'a b.hip'")
    sourced("nvcc -dc -arch sm_90 -gencode=arch=compute_80,code=sm_80 -Xcompiler -O1,-Wall -x cu main.cu")
    sourced("nvcc main.o 'a b.o' -lamdhip64")
    shell("HIP_VISIBLE_DEVICES=5,2,7,9,1 ./a.out", status=3)


def test_cmake_finds_hip_and_rccl(sourced):
    Path("main.cpp").write_text(
        "#include <rccl/rccl.h>\nint main() { return ncclGroupEnd() + hipSetDevice(1); }\n"
    )
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(client CXX)\nfind_package(hip 6 REQUIRED)\n"
        "find_package(rccl 2.30.7 EXACT REQUIRED)\nadd_executable(client main.cpp)\n"
        "target_link_libraries(client hip::host roc::rccl)\n"
    )
    sourced("cmake -G Ninja . && ninja")
    assert "ncclGroupEnd: no group is open" in shell("./client", status=5).stderr


def test_a_fatal_error_is_printed_once_unless_silenced(sourced):
    cuda_program(
        sourced,
        """ncclComm_t comms[2]; int* data[2]; ncclResult_t state; ncclCommInitAll(comms, 2, 0);
        for (int rank : {0, 1}) cudaSetDevice(rank), cudaMalloc(&data[rank], 8);
        cudaMemcpy(data[0], &state, 4, cudaMemcpyDeviceToHost);
        for (int r : {0, 1}) ncclAllReduce(data[r], data[r], r + 1, ncclInt, ncclSum, comms[r], 0);
        const int failed = cudaDeviceSynchronize() != cudaSuccess;
        for (int poll = 0; poll < 3; ++poll) ncclCommGetAsyncError(comms[1], &state);
        return cudaSetDevice(8) + failed + state;""",
    )
    errors = shell("./program", status=107).stderr
    assert 1 <= errors.count("count 2") <= 2, "at most once for each rank"
    assert "is said to go from device to host" in errors
    assert "there is no device 8; it must be 0 to 7, since TUTTI_HOST_DEVICES is 8" in errors
    assert shell("TUTTI_LOG=off ./program", status=107).stderr == ""
    assert "NCCL_DEBUG is 'LOUD'" in shell("NCCL_DEBUG=LOUD ./program || true").stderr


def test_global_destructors_may_use_the_runtime(sourced):
    cuda_program(
        sourced,
        """static struct Late { void* memory;
          ~Late() { _Exit(cudaStreamSynchronize(cudaStreamPerThread) + cudaFree(memory) + ncclGroupEnd()); }
        } late;
        cudaGraph_t graph; cudaMalloc(&late.memory, 4); ncclGroupEnd();
        cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
        cudaStreamEndCapture(cudaStreamPerThread, &graph);""",
    )
    assert shell("MALLOC_PERTURB_=85 ./program", status=5).stderr.count("no group is open") == 1


def test_kernels_use_the_device_api(sourced):
    sourced(f"nvcc -std=c++17 {SOURCE}/tests/compat/device_api.cu -o program -lnccl")
    assert shell("./program sums && ./program sums threads").stderr == ""
    errors = shell("./program misuse").stderr
    for words in (
        "no peer 3",
        "no peer -1",
        "since rank 1",
        "is NULL",
        "no GIN",
        "no barrier 3",
        "deregistered",
    ):
        assert words in errors
    for command, status, fate in [
        ("./program dies", 1, r"rank 1 \(pid \d+\).* the barrier of a kernel"),
        ("./program aborts threads", 0, r"rank 1 .*aborted.* the barrier of a kernel"),
        ("TUTTI_TIMEOUT=1 ./program is_late", 0, r"the barrier of a kernel: rank 1 .*has not come"),
        ("./program is_given_up_on", 0, "aborted"),
    ]:
        assert re.search(fate, shell(command, status).stderr)


def exports(library):
    return set(shell(f"nm -D --defined-only --format=just-symbols {library}").stdout.split())


def test_the_docs_list_every_function(root):
    page = (SOURCE / "docs/drop-in.md").read_text()
    listed = set(re.findall(r"`(\w+)`", page))
    for library in ("nccl", "rccl", "cudart", "amdhip64", "hccl"):
        names = {
            name
            for name in exports(root / f"lib/lib{library}.so")
            if not name.startswith(("_", "pnccl", "pmsccl"))
        }
        assert len(names) > 50
        unprefixed = {re.sub("^(nccl|cuda|hip|aclrt|Hccl|Hcom)", "", name) for name in names - listed}
        assert unprefixed - listed == set()


def test_both_libraries_have_the_twins(root):
    declared = re.findall(
        r"FUNCTION\([^,]*, (\w+)", (root / "include/tutti_compat/nccl_functions.h").read_text()
    )
    for soname in ("libnccl.so.2", "librccl.so.1"):
        library, version = ctypes.CDLL(str(root / "lib" / soname)), ctypes.c_int()
        assert [name for name in declared[1:] if not hasattr(library, f"pnccl{name}")] == []
        assert (library.pncclGetVersion(ctypes.byref(version)), version.value) == (0, 23007)


def test_programs_that_were_built_for_a_newer_nccl_load(root):
    names = """TeamCft TeamCftMultimem GetCftDeviceLeInfo GetPeerDeviceLeInfo GetMultimemDeviceLeInfo
        GinInboxA2ACreateRequirement GinOutboxCreateRequirement CommQueryProperties TeamWorld TeamRail TeamLsa
        TeamRankToLsa TeamRankToWorld LLA2ACalcSlots AllReduceConfig ScatterConfig DevCommCreate"""
    wanted = {f"{prefix}{name}" for name in names.split() for prefix in ("nccl", "pnccl")}
    for library in ("lib/libnccl.so.2", "lib/librccl.so.1", "../cuda/lib/libnccl.so.2"):
        assert (wanted | {"ncclResetDebugInitInternal"}) - exports(root / library) == set()


@pytest.mark.skipif(not REAL_NCCL.exists(), reason="NCCL's own header is not installed")
def test_agrees_with_the_real_header(root):
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", REAL_NCCL.read_text(), flags=re.DOTALL)
    functions = sorted(set(re.findall(r"\b(p?nccl\w+)\s*\(", text)) - {"pncclResetDebugInit"})
    constants = set(re.findall(r"\b(nccl[A-Z]\w+)\s*=\s*\w", text)) - {"ncclNumResults", "ncclNumOps_dummy"}
    constants |= set(re.findall(r"#define (NCCL_(?:WIN|CTA|SHRINK|SPLIT|UNIQUE)_\w+)", text))
    config = re.search(r"struct ncclConfig\w* \{(.*?)\}", text, re.DOTALL)[1]
    facts = [*sorted(constants), "sizeof(ncclUniqueId)", "sizeof(ncclSimInfo_t)"]
    facts += [f"offsetof(ncclConfig_t, {field})" for field in re.findall(r"(\w+);", config)]
    shown = [f"(long){fact}" for fact in facts] + [f"typeid({function}).name()" for function in functions]
    assert len(shown) > 100
    Path("facts.cpp").write_text(
        "#include <nccl.h>\n#include <iostream>\n#include <typeinfo>\nint main() {\n"
        + "".join(f"std::cout << {json.dumps(fact)} << ' ' << {fact} << '\\n';\n" for fact in shown)
        + "}\n"
    )
    theirs, ours = (
        shell(f"c++ -w -I{folder} facts.cpp && ./a.out").stdout
        for folder in (REAL_NCCL.parent, root / "include")
    )
    # NCCL names the tags of its structs after its releases.
    assert (
        ours.splitlines()
        == re.sub(r"\d+(nccl[A-Za-z]+)_v\d{5}", lambda tag: f"{len(tag[1])}{tag[1]}", theirs).splitlines()
    )
    assert set(functions) <= exports(root / "lib/libnccl.so.2")


@pytest.mark.parametrize("kept", ["NCCL", "RCCL", "HCCL"])
def test_a_build_can_leave_out_vendors(kept):
    options = " ".join(f"-DTUTTI_WITH_{vendor}={vendor == kept}" for vendor in ("NCCL", "RCCL", "HCCL"))
    shell(f"cmake -S {SOURCE} -B . -G Ninja -DTUTTI_BUILD_COMMAND=OFF {options}")
    targets = re.findall(r"^([nrh]ccl): phony", shell("ninja -t targets all").stdout, re.MULTILINE)
    assert targets == [kept.lower()]
    if kept != "HCCL":
        shell(f"c++ -fsyntax-only -Ilib/tutti/compat/include -include {kept.lower()}.h -x c++ /dev/null")


@pytest.mark.parametrize("ending", ["", "for (ncclComm_t comm : comms) ncclCommDestroy(comm);"])
def test_a_broadcast_that_nobody_joins_fails_the_job(sourced, ending):
    cuda_program(
        sourced,
        "ncclComm_t comms[2]; int value = 1; ncclCommInitAll(comms, 2, nullptr);"
        f"ncclBcast(&value, 1, ncclInt, 0, comms[0], nullptr); cudaDeviceSynchronize(); {ending}",
    )
    assert "rank 0 called broadcast" in shell("tutti run -n 1 -- ./program", 1).stderr
