"""Makes jaxlib call our extension in place of MPI. Nothing else here knows of jaxlib's machine code."""

import contextlib
import ctypes
import functools
import importlib
import mmap
from pathlib import Path

from .. import _core
from .._errors import UnsupportedError
from ._environment import changed_environment
from ._symbols import Symbol, find_symbols

_KEY_FROM_IDS = r"_ZN3xla9CliqueKeyC2EN4absl\w+4SpanIKN3tsl3gtl7IntTypeINS_19GlobalDeviceId_tag_E"
# The C++ names spell out the types of the arguments, so a function that has changed is not found.
_NAMES = {
    "load": "mpitrampoline_init",
    "has_loaded": "did_init_mpitrampoline",
    "methods": "_ZTVN3xla3cpu14MpiCollectivesE",
    "create": r"_ZN3xla3cpu14MpiCollectives19CreateCommunicatorsERKNS_9CliqueKeyERKN?St(?:3__1)?8optional"
    r"INS_9CliqueIdsEE+N4absl\w+4SpanIKNS_11Collectives10DeviceRankEEERKNS\w_6ConfigE",
    "devices": "_ZNK3xla9CliqueKey7devicesEv",
    "narrow_ids": _KEY_FROM_IDS + "iEEEE",
    "wide_ids": _KEY_FROM_IDS + "lEEEE",
}


def _naming_us() -> contextlib.AbstractContextManager[None]:
    return changed_environment(
        lambda name: name.startswith("MPITRAMPOLINE_"), MPITRAMPOLINE_LIB=_core.__file__
    )


@functools.cache
def _symbols() -> dict[str, Symbol]:
    (folder,) = importlib.import_module("jaxlib").__path__
    return find_symbols(Path(folder, "libjax_common.so"), _NAMES)


def import_jax() -> None:
    """jaxlib looks for its MPI once, as it is loaded."""
    try:
        with _naming_us():
            importlib.import_module("jax")
    except ModuleNotFoundError as error:
        if error.name != "jax":
            raise
        raise ModuleNotFoundError("tutticcl.jax needs JAX: run `pip install jax`", name="jax") from None


def stand_in_for_mpi() -> None:
    """Has jaxlib look again, if it was loaded before this package."""
    if not _core.xla_is_loaded() and {"load", "has_loaded"} <= _symbols().keys():
        ctypes.c_bool.from_address(_symbols()["has_loaded"].address).value = False
        with _naming_us():
            ctypes.PYFUNCTYPE(None)(_symbols()["load"].address)()
    if not _core.xla_is_loaded():
        raise UnsupportedError(
            "jaxlib was loaded without Tutti; put `import tutticcl.jax` before `import jax`, and before "
            "whatever imports that. If it is there already, this build of jaxlib has no MPI collectives"
        )


@functools.cache
def watch_members() -> bool:
    """Lets the extension see who is in each of XLA's groups. Returns whether this jaxlib allows that."""
    found = _symbols()
    if not ({"methods", "create", "devices"} <= found.keys() and {"narrow_ids", "wide_ids"} & found.keys()):
        return False
    table, create = found["methods"], found["create"].address
    for address in range(table.address, table.address + table.size, ctypes.sizeof(ctypes.c_size_t)):
        if ctypes.c_size_t.from_address(address).value == create:
            id_bytes = 8 if "wide_ids" in found else 4
            return _overwrite(address, _core.xla_watch_members(create, found["devices"].address, id_bytes))
    return False


def _overwrite(address: int, word: int) -> bool:
    protect = ctypes.CDLL(None).mprotect
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE), ctypes.c_size_t(mmap.PAGESIZE)
    before = _protection_at(address)
    if protect(*page, before | mmap.PROT_WRITE) != 0:
        return False
    ctypes.c_size_t.from_address(address).value = word
    protect(*page, before)
    return True


def _protection_at(address: int) -> int:
    flags = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}
    mappings = (line.split()[:2] for line in Path("/proc/self/maps").read_bytes().splitlines())
    letters = next(letters for span, letters in mappings if address < int(span.split(b"-")[1], 16))
    return sum(flags.get(letter, 0) for letter in letters.decode())
