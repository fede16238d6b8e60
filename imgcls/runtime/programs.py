"""A user's file together with the modules that it imports from beside it: how they are found, digested and run.

Each program runs from memory, as a package of its own. So two versions of one helper can be used side by side.
"""

import ast
import builtins
import dataclasses
import hashlib
import importlib
import importlib.abc
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from imgcls.runtime.errors import UserError

MAIN = "_main"  # not `__main__`, which would run what a file does as a script
NEVER_OWN = {*sys.stdlib_module_names, "imgcls", "jax", "flax", "optax", "numpy"}


@dataclasses.dataclass(frozen=True)
class Program:
    path: Path
    source: bytes
    folder: Path  # that the helpers were read from
    helpers: dict[str, bytes]  # by their paths in it

    @property
    def digest(self) -> str:
        """It leaves out a `get_config` that nothing calls, so code may share a file with a config that grows."""
        summary = hashlib.sha256(_without_config(self.source, self.path))
        for name, source in sorted(self.helpers.items()):
            summary.update(ascii((name, source.strip().splitlines())).encode())
        return summary.hexdigest()[:16]

    @property
    def paths(self) -> list[Path]:
        return [self.path, *(self.folder / name for name in self.helpers)]


def read_program(path: Path, folder: Path, as_config: bool = False) -> Program:
    """Nothing is run. Unless it is read `as_config`, what only `get_config` imports is left out."""
    source, helpers = path.read_bytes(), dict[str, bytes]()
    tree = _parsed(source, path)
    pending = list(_imports(set(tree.body) - set(() if as_config else _config_functions(tree)), ()))
    while pending:
        for name in _files_of(pending.pop(), folder):
            if name not in helpers:
                helpers[name] = (folder / name).read_bytes()
                pending += _imports(_parsed(helpers[name], folder / name).body, name.split("/")[:-1])
    return Program(path, source, folder, helpers)


def run_program(program: Program, package: str) -> types.ModuleType:
    """Import it as `package`, unless that has been done."""
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(program, package))
    return importlib.import_module(f"{package}.{MAIN}")


def forget(package: str) -> None:
    """So that its next run starts anew."""
    sys.meta_path[:] = [each for each in sys.meta_path if not (isinstance(each, _Importer) and each.package == package)]
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def _parsed(source: bytes, path: Path) -> ast.Module:
    try:
        return ast.parse(source, str(path))
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: SyntaxError: {error.msg}.") from error


def _config_functions(tree: ast.Module) -> list[ast.stmt]:
    """`get_config`, unless the file calls it."""
    is_called = any(isinstance(node, ast.Name) and node.id == "get_config" for node in ast.walk(tree))
    return [node for node in tree.body if getattr(node, "name", "") == "get_config" and not is_called]


def _without_config(source: bytes, path: Path) -> bytes:
    lines = source.splitlines()
    for node in reversed(_config_functions(_parsed(source, path))):
        del lines[node.lineno - 1 : node.end_lineno]
    return b"\n".join(lines).strip()


def _imports(statements: Iterable[ast.stmt], package: Sequence[str]) -> Iterator[list[str]]:
    """The parts of every dotted name that may be a module, also of those that functions import."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*(package[: len(package) + 1 - node.level] if node.level else ()), *(node.module or "").split(".")]
            yield from ([*filter(None, base), alias.name] for alias in node.names)


def _files_of(parts: list[str], folder: Path) -> Iterator[str]:
    """Of a module and of the packages that hold it."""
    for depth in range(1, len(parts) + 1) if parts[0] not in NEVER_OWN else ():
        names = (f"{'/'.join(parts[:depth])}{ending}" for ending in ("/__init__.py", ".py"))
        yield from [name for name in names if (folder / name).is_file()][:1]


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, program: Program, package: str) -> None:
        self.package = package
        self._sources = {f"{package}.{MAIN}": (program.path, program.source)}
        for name, source in program.helpers.items():
            module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            self._sources[f"{package}.{module}"] = program.folder / name, source

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=self._is_package(name)) if self._has(name) else None

    def exec_module(self, module: types.ModuleType) -> None:
        if module.__name__ in self._sources:
            path, source = self._sources[module.__name__]
            vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": self._import})
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))

    def _has(self, name: str) -> bool:
        return any(f"{each}.".startswith(f"{name}.") for each in self._sources)

    def _is_package(self, name: str) -> bool:
        return name not in self._sources or self._sources[name][0].name == "__init__.py"

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = f"{self.package}.{name.partition('.')[0]}"
        if level or not self._has(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[top]
