"""Writing the firmware's integer constants into the code that uses them, before it is compiled.

On a beacon every name stays in the heap, with an entry in each module that defines or imports it.
MicroPython's own `const` spares that only for a private name. Lines keep their numbers, for tracebacks.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

_FUNCTIONS = {"__builtins__": {}, "const": int, "range": range}  # all that a constant's definition may call


def inline_constants(sources: Mapping[str, bytes]) -> dict[str, bytes]:
    """The same program without its constants. Both are by path, such as "beacon/app.py".

    A constant is an upper-case name to which a module's top level gives an integer that is known beforehand.
    """
    program = _Program(sources)
    return {path: program.module(_module_name(path)).rewritten() for path in sources}


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class _Program:
    def __init__(self, sources: Mapping[str, bytes]) -> None:
        self._sources = sources
        self.paths = {_module_name(path): path for path in sources}
        self._modules: dict[str, _Module] = {}

    def module(self, name: str) -> "_Module":
        if name not in self._modules:
            self._modules[name] = _Module(self.paths[name], self._sources[self.paths[name]])
            self._modules[name].find_constants(self)  # afterwards, since modules may import each other
        return self._modules[name]


class _Module:
    def __init__(self, path: str, source: bytes) -> None:
        self._path, self._source, self._tree = path, source, ast.parse(source, path)
        self._line_starts = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
        self.constants: dict[str, int] = {}  # its own, and those that it imports by name
        self._imported: dict[str, _Module] = {}  # whole modules
        self._statements: dict[ast.AST, str] = {}  # what takes the place of each that has changed

    def find_constants(self, program: _Program) -> None:
        for node in _walk_in_order(self._tree):
            if isinstance(node, ast.ImportFrom):
                self._take_import(node, program)
            elif isinstance(node, ast.Assign) and node.col_offset == 0:
                self._take_definition(node)

    def rewritten(self) -> bytes:
        parts, done = [], 0
        for start, end, text in sorted(self._edits(self._tree)):
            parts += [self._source[done:start], text.encode(), b"\n" * self._source.count(b"\n", start, end)]
            done = end
        return b"".join([*parts, self._source[done:]])

    def _take_import(self, node: ast.ImportFrom, program: _Program) -> None:
        package = self._path.rpartition("/")[0].replace("/", ".")
        origin = resolve_name("." * node.level + (node.module or ""), package)
        kept = []
        for alias in node.names:
            name = alias.asname or alias.name
            if f"{origin}.{alias.name}" in program.paths:
                self._imported[name] = program.module(f"{origin}.{alias.name}")
            if name.isupper() and origin in program.paths and alias.name in program.module(origin).constants:
                self.constants[name] = program.module(origin).constants[alias.name]
            elif (origin, name) != ("micropython", "const"):  # the compiler knows this one by itself
                kept.append(alias)
        if kept != node.names:
            rest = ast.ImportFrom(node.module, kept, node.level)
            self._statements[node] = ast.unparse(rest) if kept else "pass"

    def _take_definition(self, node: ast.Assign) -> None:
        modules = {name: SimpleNamespace(**module.constants) for name, module in self._imported.items()}
        defined: dict[str, Any] = {}
        with suppress(NameError, AttributeError):  # it depends on something that only the running program has
            code = compile(ast.Module([node], []), self._path, "exec")
            exec(code, _FUNCTIONS | modules | self.constants, defined)
        if defined and all(name.isupper() and isinstance(value, int) for name, value in defined.items()):
            self.constants |= defined
            self._statements[node] = "pass"

    def _edits(self, node: ast.AST) -> Iterator[tuple[int, int, str]]:
        if node in self._statements:
            yield *self._span(node), self._statements[node]
        elif (value := self._value_of(node)) is not None:
            start, end = self._span(node)
            # Python 3.11 misplaces the names in an f-string that has several lines.
            assert self._source[start:end].decode() == ast.unparse(node), (self._path, ast.unparse(node))
            yield start, end, f"({value})"
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._edits(child)

    def _value_of(self, node: ast.AST) -> int | None:
        match node:
            case ast.Name(id=name):
                return self.constants.get(name)
            case ast.Attribute(value=ast.Name(id=module), attr=name) if module in self._imported:
                return self._imported[module].constants.get(name)
        return None

    def _span(self, node: Any) -> tuple[int, int]:
        starts = self._line_starts
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset


def _walk_in_order(tree: ast.AST) -> list[ast.stmt]:
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    return sorted(statements, key=lambda node: node.lineno)
