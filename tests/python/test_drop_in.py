"""The drop-in layer as the wheel has it, where other files stand in for its links."""

import os
import sys
from pathlib import Path

import pytest
import tutticcl
from conftest import SOURCE, run

PACKAGE = Path(tutticcl.__file__).resolve().parent
ROOT = PACKAGE / "lib/tutti/compat"
EXAMPLES = SOURCE / "examples"


def sourced(command):
    """Finds env.sh as the manual says."""
    return run("bash", "-c", f'. "$(tutti run --compat -n 1 -- printenv ROCM_PATH)/env.sh" && {command}')


def lines(result):
    return sorted(result.stdout.splitlines())


def test_nvcc_builds_a_job_of_two_processes():
    Path("program.cu").write_text(r"""
        #include <nccl.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main() {
          int rank = atoi(getenv("RANK")), values[3] = {1 + rank, 20 * rank, 300};
          ncclUniqueId id;
          ncclComm_t comm;
          FILE* pipe = fopen("pipe", rank == 0 ? "w" : "r");
          if (rank == 0 && (ncclGetUniqueId(&id) || !fwrite(&id, sizeof id, 1, pipe))) return 1;
          if (rank == 1 && !fread(&id, sizeof id, 1, pipe)) return 1;
          if (fclose(pipe) || ncclCommInitRank(&comm, 2, id, rank)) return 1;
          ncclAllReduce(values, values, 3, ncclInt, ncclSum, comm, 0);
          cudaDeviceSynchronize();
          printf("%d %d %d\n", values[0], values[1], values[2]);
          return ncclCommDestroy(comm);
        }""")
    os.mkfifo("pipe")
    launch = ["tutti", "run", "--compat", "-n"]
    assert run(*launch, "1", "nvcc", "program.cu", "-lnccl").stderr == ""
    assert "[libnccl.so.2]" in run("readelf", "-d", "a.out").stdout
    assert run(*launch, "2", "--", "./a.out").stdout == "3 20 600\n" * 2


@pytest.mark.parametrize(("folder", "libraries"), [("lib64", "-lascendcl -lhccl"), ("lib", "-lhccl -lhcomm")])
def test_hccl_links_and_runs_from_either_folder(folder, libraries):
    paths = [f"-I{ROOT}/include", f"-L{ROOT / folder}", f"-Wl,-rpath,{ROOT / folder}"]
    assert run("c++", EXAMPLES / "hccl_threads.cpp", *paths, *libraries.split()).stderr == ""
    assert lines(run("./a.out", TUTTI_HOST_DEVICES="3")) == [f"rank {rank} of 3: 3" for rank in range(3)]


def test_the_ctypes_examples_run():
    assert sourced(f"{sys.executable} {EXAMPLES}/nccl_ctypes.py").stdout == "[111, 111, 111]\n"
    printed = run("tutti", "run", "--compat", "-n", "2", "--", sys.executable, EXAMPLES / "hcom_groups.py")
    assert lines(printed) == [f"rank {rank} of 2 is 0 of 1, with 1 on its host" for rank in range(2)]


def test_cmake_finds_libraries_and_packages():
    Path("main.cpp").write_text(
        "#include <rccl/rccl.h>\nint main() { int v; return hipSetDevice(1) || ncclGetVersion(&v); }\n"
    )
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(client CXX)
        find_package(rccl REQUIRED)
        find_library(by_name rccl PATHS $ENV{ROCM_PATH}/lib64 NO_DEFAULT_PATH REQUIRED)
        add_executable(client main.cpp)
        target_link_libraries(client ${by_name} roc::rccl)""")
    sourced("cmake -G Ninja . && ninja")
    run("./client")


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("step", [1, -1])
def test_all_names_give_one_library_in_any_order(mode, step):
    script = f"""if True:
        import ctypes, _ctypes, re
        hccl = ["libhcomm.so", "{ROOT}/lib64/libascendcl.so", "libacl_rt.so", "libhccl.so"]
        nccl = ["{ROOT}/lib64/libnccl.so.2", "libnccl.so", "libnccl.so.2", "{ROOT}/lib/libnccl.so.2"]
        if {step} > 0:
            import tutticcl
        for names, function, home in (hccl, "aclInit", "libhccl.so"), (nccl, "ncclSend", "libnccl.so.2"):
            for name in names[::{step}] * 2:
                library = ctypes.CDLL(name, ctypes.{mode})
                address = ctypes.cast(library[function], ctypes.c_void_p).value
                _ctypes.dlclose(library._handle)
                found = re.findall(r"(?m)^(\\w+)-(\\w+) .* (/.*)", open("/proc/self/maps").read())
                files = [file for start, end, file in found if int(start, 16) <= address < int(end, 16)]
                assert files == ["{ROOT}/lib/" + home], (name, files)
        import tutticcl
        tutticcl.init().barrier()
        print(*set(re.findall(r"/.*libtutti[.-].*", open("/proc/self/maps").read())))"""
    printed = run("tutti", "run", "--compat", "-n", "1", "--", sys.executable, "-c", script)
    assert printed.stdout == f"{PACKAGE}/lib/libtutti.so.0\n"


def test_variables_and_links_to_links_survive_the_replacement():
    Path("tree/lib").mkdir(parents=True)
    Path("library.c").write_text(
        "int shared[3] = {1, 2, 30}; __thread int own = 4; int sum(void) { return shared[2] + own; }"
    )
    Path("main.c").write_text(
        "extern int shared[3]; extern __thread int own; int sum(void);"
        "int main(void) { shared[2] += 7; own *= 2; return sum(); }"
    )
    run("cc", "-shared", "-fPIC", "library.c", "-Wl,-soname,libreal.so.1", "-o", "tree/lib/libreal.so.1")
    for link, target in ("lib/libreal.so", "libreal.so.1"), ("lib/libother.so", "libreal.so"), ("too", "lib"):
        Path("tree", link).symlink_to(target)
    run(SOURCE / "compat/tools/replace-links", "tree")
    assert [path for path in Path("tree").rglob("*") if path.is_symlink()] == []
    Path("tree").rename("moved")
    run("cc", "main.c", "-Lmoved/too", "-lother")
    run("./a.out", status=45, LD_LIBRARY_PATH="moved/too")
