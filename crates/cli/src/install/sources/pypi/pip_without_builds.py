"""Runs pip so that it cannot start a package's build, or write a program where a wheel says.

`--only-binary` does not cover a dependency that a wheel names by URL, which pip would build.
"""

import errno
import os
import runpy
import sys
from importlib import import_module
from importlib.util import find_spec

BUILDERS = {os.path.basename(sys.executable), "git", "hg", "svn", "bzr"}


def refuse_builds(event: str, arguments: tuple[object, ...]) -> None:
    if event == "subprocess.Popen" and os.path.basename(str(arguments[0])) in BUILDERS:
        raise PermissionError(errno.EACCES, "a dependency is not a wheel, and is not built unconfined")


def refuse_program_paths() -> None:
    """Many releases of pip take a program's name for a path, and overwrite whatever is there."""
    maker = import_module("pip._vendor.distlib.scripts").ScriptMaker
    make = maker.make

    def make_checked(self: object, specification: str, options: object = None) -> object:
        if "/" in specification:
            raise PermissionError(errno.EACCES, f"a wheel names a program by a path: {specification}")
        return make(self, specification, options)

    maker.make = make_checked


if find_spec("pip") is None:
    sys.exit(f"there is no uv on PATH, and {sys.executable} has no pip; install either")
refuse_program_paths()
sys.addaudithook(refuse_builds)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
