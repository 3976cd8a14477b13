"""The beacon's kernel, compiled for the host by Numba and cached on disk."""

import inspect
import operator
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from chirpfix_core import kernel
from chirpfix_core.fingerprint import MAX_RSSI, MIN_RSSI, NO_SNR
from chirpfix_core.viper import ptr8, ptr16, ptr32, uint

Words = NDArray[np.int32]


def _teach_pointer(cast: Callable[[object], object], item: Any) -> None:
    """Viper's pointers become C pointers. Indexing those has no wrap-around to check, so loops vectorise."""
    pointer = types.CPointer(item)

    @intrinsic
    def address(_: Any, buffer: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = arguments[0]
            if not isinstance(buffer, types.CPointer):
                data = context.make_array(buffer)(context, builder, data).data
            return builder.bitcast(data, context.get_value_type(pointer))

        return pointer(buffer), build

    overload(cast)(lambda buffer: lambda buffer: address(buffer))


class _Divisor(NamedTuple):
    """What the kernel's `uint` gives. Processors divide several floats at once, but not several integers."""

    value: float


@overload(uint, strict=False)
def _as_divisor(value: Any) -> Any:
    return lambda value: _Divisor(float(value))


@overload(operator.floordiv, strict=False, jit_options={"error_model": "numpy"})
def _divide(dividend: Any, divisor: Any) -> Any:
    """This is exact for a dividend from 0 to 31 bits."""
    if getattr(divisor, "instance_class", None) is _Divisor:
        return lambda dividend, divisor: np.int32(np.int32(dividend) / divisor.value)
    return None


for _cast, _item in ((ptr8, types.uint8), (ptr16, types.uint16), (ptr32, types.int32)):
    _teach_pointer(_cast, _item)
for _, _function in inspect.getmembers(kernel, inspect.isfunction):
    if _function.__module__ == kernel.__name__:
        register_jitable(error_model="numpy")(_function)


def _entry_points(kernel_digest: int) -> tuple[Callable[..., Any], ...]:
    """Numba's cache watches only this file, but its key includes closures: hence the digest in each one."""

    def locate(table: bytes, work: Words, messages: Words, count: int, fixes: Words, track: Words) -> int:
        assert kernel_digest
        return kernel.locate(ptr8(table), ptr32(work), ptr32(messages), count, ptr32(fixes), ptr32(track))

    def locate_matrix(
        table: bytes,
        work: Words,
        columns: NDArray[np.uint32],
        rssi: NDArray[np.floating[Any]],
        by_place: bool,
    ) -> Words:
        """For RSSI as (messages, gateways), each message's place or else its x << 15 | y. Unheard is -1.

        `columns` is the column of each of the table's gateways.
        """
        assert kernel_digest
        lookup, plan = ptr8(table), ptr32(work)
        answers, fix = np.full(len(rssi), -1, np.int32), np.zeros(kernel.FIX_WORDS, np.int32)
        message = np.zeros(kernel.MESSAGE_WORDS + len(columns), np.int32)
        heard = np.empty(len(columns) + 1, np.uint32)
        for i in range(len(rssi)):
            count = np.uint64(0)
            for row in range(len(columns)):
                heard[count] = row
                count += np.uint64(abs(rssi[i, columns[row]] + 100) < 100)
            for k in range(np.int64(count)):
                whole = min(max(int(np.floor(rssi[i, columns[heard[k]]] + 0.5)), MIN_RSSI), MAX_RSSI)
                message[kernel.MESSAGE_WORDS + k] = kernel.pack_reading(heard[k], whole, NO_SNR)
            message[kernel.READINGS] = count
            if kernel.score(lookup, plan, ptr32(message), 0):
                listed = kernel.shortlist(lookup, plan)
                if by_place:
                    fix[kernel.PLACE] = 0
                    kernel.choose_place(lookup, plan, listed, ptr32(fix), 0)
                    answers[i] = fix[kernel.PLACE]
                else:
                    answers[i] = kernel.find_position(lookup, plan, listed)
        return answers

    def costs(table: bytes, work: Words, messages: Words, count: int) -> Words:
        """Every cell's cost, as (messages, cells). All are 0 for an unheard message."""
        assert kernel_digest
        result = np.zeros((count, work[kernel.CELLS]), np.int32)
        at = 0
        for i in range(count):
            if kernel.score(ptr8(table), ptr32(work), ptr32(messages), at):
                for cell in range(work[kernel.CELLS]):
                    result[i, cell] = work[work[kernel.SUMS_AT] + cell]
            at += kernel.MESSAGE_WORDS + messages[at + kernel.READINGS]
        return result

    def encode(table: bytes, work: Words, messages: Words, inputs: NDArray[np.uint8]) -> None:
        """Fill `inputs`, zeros of (messages, inputs), with what the first layer sees."""
        assert kernel_digest
        at = 0
        for i in range(len(inputs)):
            kernel.select_readings(ptr8(table), ptr32(work), ptr32(messages), at)
            for k in range(kernel.encode(ptr8(table), ptr32(work), ptr32(messages), at)):
                inputs[i, work[work[kernel.INDICES_AT] + k]] = work[work[kernel.VALUES_AT] + k]
            at += kernel.MESSAGE_WORDS + messages[at + kernel.READINGS]

    # A Locator has one scratch space, which the GIL guards while `locate_matrix` runs.
    functions = (locate, locate_matrix, costs, encode)
    return tuple(njit(cache=True, nogil=function is not locate_matrix)(function) for function in functions)


KERNEL_DIGEST = 1 + zlib.crc32(Path(kernel.__file__).read_bytes())
locate, locate_matrix, costs, encode = _entry_points(KERNEL_DIGEST)


@njit(cache=True)
def positions(points: Words, metres: NDArray[np.float64], guess: NDArray[np.float64]) -> NDArray[np.float64]:
    """x and y for what `locate_matrix` gave, from those of each grid step, and `guess` where it gave none."""
    result = np.empty((len(points), 2))
    for i, point in enumerate(points):
        for axis, step in enumerate((point >> 15, point & kernel.GRID)):
            result[i, axis] = metres[step, axis] if point >= 0 else guess[axis]
    return result
