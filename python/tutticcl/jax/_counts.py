"""XLA cuts a collective's count to 32 bits, after which nobody can tell. So long ones are refused as they
are compiled."""

import functools
import math
import re
from collections.abc import Iterator
from typing import Any

from .._errors import UnsupportedError

_LIMIT = 2**31
_ARRAY = r"\b(pred|[a-z]+\d+\w*)\[([\d,]*)\]"
_INSTRUCTION = re.compile(r"^\s*(?:ROOT )?(%\S+) = (.*?) ([a-z-]+)\((.*?)\)", re.MULTILINE)
_COUNTS_BYTES = ("all-to-all", "collective-permute")
_COLLECTIVES = ("all-gather", "all-reduce", "reduce-scatter", *_COUNTS_BYTES)


def _counts_in(program: str) -> Iterator[tuple[str, int]]:
    """Each collective in the text of an optimised program, with each count that XLA will pass on."""
    instructions = _INSTRUCTION.findall(program)
    shapes = {name: shape for name, shape, _, _ in instructions}
    for _, result, operation, operands in instructions:
        if operation not in _COLLECTIVES:
            continue
        # Only an all-gather counts what it reads, and not what it writes.
        counted = " ".join(shapes[name] for name in re.findall(r"%[^\s,]+", operands))
        for element, lengths in re.findall(_ARRAY, counted if operation == "all-gather" else result):
            bits = re.search(r"\d+", element)
            size = max(1, int(bits[0]) // 8) if bits and operation in _COUNTS_BYTES else 1
            yield operation, size * math.prod(map(int, re.findall(r"\d+", lengths)))


def _refuse_long_collectives(executable: Any) -> None:
    memory = executable.get_compiled_memory_stats()
    if memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes < _LIMIT:
        return
    for module in executable.hlo_modules():
        for operation, count in _counts_in(module.to_string()):
            if count >= _LIMIT:
                unit = "bytes" if operation in _COUNTS_BYTES else "elements"
                raise UnsupportedError(
                    f"this program's {operation} passes {count} {unit} at once, but XLA counts them in 32 "
                    "bits; split the array"
                )


def checking_counts(compile_program: Any) -> Any:
    @functools.wraps(compile_program)
    def compile_and_check(backend: Any, *arguments: Any, **named: Any) -> Any:
        executable = compile_program(backend, *arguments, **named)
        if backend.platform == "cpu":
            _refuse_long_collectives(executable)
        return executable

    return compile_and_check
