"""Viper's built-in names for CPython, so that kernel.py runs there unchanged. A beacon never loads it."""

from typing import Any, TypeVar

_T = TypeVar("_T")


class micropython:  # noqa: N801
    @staticmethod
    def viper(function: _T) -> _T:
        return function


def const(value: int) -> int:
    return value


def uint(value: int) -> int:
    return value


def _items(buffer: Any, kind: str) -> Any:
    view: Any = memoryview(buffer)
    return view.cast("B").cast(kind)


def ptr8(buffer: object) -> "list[int]":
    return _items(buffer, "B")  # type: ignore[no-any-return]


def ptr16(buffer: object) -> "list[int]":
    return _items(buffer, "H")  # type: ignore[no-any-return]


def ptr32(buffer: object) -> "list[int]":
    return _items(buffer, "i")  # type: ignore[no-any-return]
