"""Lets a server save files beside its own code, although that code is read-only.

A path below MCP_TOOL_CODE that is not part of the install is taken to mean the same path below the
tool's saved files. A name that matches MCP_TOOL_CODE_NAMES is never redirected or listed, so that a
server does not take a saved file for a module of its own.
"""

import builtins
import contextlib
import errno
import functools
import importlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

# An update can move the install to another version of Python.
LIBRARY = "/lib/python{}.{}".format(*sys.version_info)
GIVEN = os.path.normpath(os.environ["MCP_TOOL_CODE"])
CODE = re.sub(r"/lib/python3\.\d+(?=t?/site-packages$)", LIBRARY, GIVEN) + os.sep
DATA = os.environ["MCP_TOOL_SAVED"]
CODE_NAMES = re.compile(os.environ["MCP_TOOL_CODE_NAMES"], re.IGNORECASE)

ONE_PATH = "access chmod lstat mkdir open readlink remove rmdir stat truncate unlink utime".split()
TWO_PATHS = ["link", "rename", "replace"]

lstat, listdir, mkdir, scandir = os.lstat, os.listdir, os.mkdir, os.scandir


def exists(path: str) -> bool:
    try:
        lstat(path)
    except OSError:
        return False
    return True


def inside(path: Any) -> str | None:
    """The path relative to the code, if it lies there."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    full = os.path.abspath(os.fsdecode(path)) + os.sep
    return full[len(CODE) : -1] if full.startswith(CODE) else None


def moved(path: Any) -> Any:
    name = inside(path)
    if name is None or CODE_NAMES.search(name) or exists(CODE + name):
        return path
    # The folders that the install has must exist for the saved files too.
    folder = os.path.dirname(name)
    if exists(CODE + folder) and not exists(os.path.join(DATA, folder)):
        parts = folder.split(os.sep)
        for depth in range(len(parts) + 1):
            with contextlib.suppress(OSError):
                mkdir(os.path.join(DATA, *parts[:depth]))
    return os.path.join(DATA, name)


class Redirected:
    """A class and not a function, because a function that is kept in a class would be bound to it."""

    def __init__(self, function: Callable[..., Any], paths: int) -> None:
        functools.update_wrapper(self, function)
        self.function, self.paths = function, paths

    def __call__(self, *args: Any, **options: Any) -> Any:
        if all(options.get(key) is None for key in ("dir_fd", "src_dir_fd", "dst_dir_fd")):
            args = (*map(moved, args[: self.paths]), *args[self.paths :])
            for key in options.keys() & {"file", "path", "src", "dst", "database"}:
                options[key] = moved(options[key])
        return self.function(*args, **options)


def places(path: Any) -> list[str]:
    """The folders whose entries make up a listing, or none for a path outside the code."""
    name = inside(path)
    if name is None or CODE_NAMES.search(name):
        return []
    found = [place for place in (os.path.join(DATA, name), CODE + name) if exists(place)]
    if not found:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return found


class Listing(contextlib.AbstractContextManager["Listing"], Iterator[os.DirEntry[str]]):
    """What `os.scandir` gives, for several folders at once."""

    def __init__(self, folders: list[str]) -> None:
        found = (entry for folder in folders for entry in scandir(folder))
        shown = (entry for entry in found if entry.path.startswith(CODE) or not CODE_NAMES.search(entry.name))
        self.entries = iter({entry.name: entry for entry in shown}.values())

    def __next__(self) -> os.DirEntry[str]:
        return next(self.entries)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.entries = iter(())


def merged_scandir(path: Any = ".") -> Any:
    folders = places(path)
    return Listing(folders) if folders and folders != [CODE + (inside(path) or "")] else scandir(path)


def merged_listdir(path: Any = ".") -> Any:
    folders = places(path)
    return [entry.name for entry in Listing(folders)] if folders else listdir(path)


def replace(module: Any, name: str, replacement: Any) -> None:
    # The standard library looks a function up in these sets to learn which options it takes.
    for capable in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if getattr(module, name) in capable:
            capable.add(replacement)
    setattr(module, name, replacement)


def install() -> None:
    targets = [(os, name, 1) for name in ONE_PATH] + [(os, name, 2) for name in TWO_PATHS]
    targets += [(io, "open", 1), (builtins, "open", 1)]
    with contextlib.suppress(ImportError):
        targets += [(importlib.import_module(name), "connect", 1) for name in ("sqlite3", "sqlite3.dbapi2")]
    for module, name, paths in targets:
        replace(module, name, Redirected(getattr(module, name), paths))
    replace(os, "scandir", functools.partial(merged_scandir))
    replace(os, "listdir", functools.partial(merged_listdir))


install()
