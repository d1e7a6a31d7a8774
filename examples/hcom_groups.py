"""Splits the ranks into even and odd groups with HCCL's Hcom functions, called through ctypes.

It makes no init call, so the ranks come from the launcher. --compat supplies Tutti's drop-in libraries.

Run it with:

    tutti run --compat -n 4 -- python examples/hcom_groups.py
"""

import ctypes

hcom = ctypes.CDLL("libhcomm.so")


def ask(function: str, group: bytes) -> int:
    answer = ctypes.c_uint32()
    if code := getattr(hcom, function)(group, ctypes.byref(answer)):
        raise ValueError(f"{function} returned {code}")
    return answer.value


rank, ranks = ask("HcomGetRankId", b"hccl_world_group"), ask("HcomGetRankSize", b"hccl_world_group")
alike = range(rank % 2, ranks, 2)
if code := hcom.HcomCreateGroup(b"alike", len(alike), (ctypes.c_uint32 * len(alike))(*alike)):
    raise ValueError(f"HcomCreateGroup returned {code}")
place, size, local = (ask(f"HcomGet{name}", b"alike") for name in ("RankId", "RankSize", "LocalRankSize"))
print(f"rank {rank} of {ranks} is {place} of {size}, with {local} on its host\n", end="")
