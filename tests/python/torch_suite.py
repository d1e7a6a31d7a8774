"""Runs the distributed tests that come with PyTorch against Tutti, and prints the counts.

Example: python tests/python/torch_suite.py --ranks 3 broadcast
"""

import argparse
import multiprocessing
import os
import sys
import unittest

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--ranks", type=int, default=2)
parser.add_argument(
    "--name",
    choices=["tutti", "gloo", "mpi"],
    default="tutti",
    help="the backend whose tests to run, since many ask for one; gloo goes through TUTTI_REPLACE_GLOO",
)
parser.add_argument("-v", "--verbose", action="store_true")
parser.add_argument("patterns", nargs="*", help="parts of the tests' names")
arguments = parser.parse_args()
del sys.argv[1:]

EXPECTING_GLOOS_WORDS = [
    "test_ddp_logging_data_cpu",
    "test_monitored_barrier_failure_order",
    "test_monitored_barrier_gloo",
    "test_monitored_barrier_gloo_rank_0_timeout",
    "test_monitored_barrier_gloo_subgroup",
    "test_monitored_barrier_wait_all_ranks",
]

# torch reads these as its modules are imported.
os.environ |= {
    "BACKEND": arguments.name,
    "TUTTI_REPLACE_GLOO": str(int(arguments.name == "gloo")),
    "WORLD_SIZE": str(arguments.ranks),
    "TUTTI_SOCKET_IFNAME": "=lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "TUTTI_LOG": "off",
    "OMP_NUM_THREADS": "1",
}


def load_suite():
    # Imported here, so that the forked ranks need not.
    import torch._dynamo  # noqa: F401
    import tutticcl.torch  # noqa: F401
    from torch.testing._internal.common_distributed import DistTestCases

    for feature in ("plugin", "ddp", "subgroup"):
        DistTestCases.backend_feature[feature].add("tutti")

    from torch.testing._internal.distributed import distributed_test as upstream

    if arguments.name == "mpi":
        upstream.BACKEND = os.environ["BACKEND"] = "tutti"
    # Tutti's profiler events carry its own name.
    upstream.PROFILING_SUPPORTED_BACKENDS.remove("gloo")
    upstream.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.remove("gloo")

    class Suite(upstream.TestDistBackend, upstream.DistributedTest._DistTestBase):
        def setUp(self):
            if arguments.name == "gloo" and self._testMethodName in EXPECTING_GLOOS_WORDS:
                self.skipTest("it expects Gloo's name, or the text of its errors")
            super().setUp()
            # Fresh interpreters would spend five seconds of each test importing torch.
            self._start_processes(multiprocessing.get_context("fork").Process)

    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in arguments.patterns] or None
    return loader.loadTestsFromTestCase(Suite)


result = unittest.TextTestRunner(verbosity=1 + arguments.verbose, warnings="ignore").run(load_suite())
failed, skipped = len(result.failures) + len(result.errors), len(result.skipped)
passed = result.testsRun - failed - skipped
print(f"as {arguments.name} on {arguments.ranks} ranks: {passed} passed, {skipped} skipped, {failed} failed")
sys.exit(1 if failed or not passed else 0)
