"""Runs pip so that it cannot start a package's build, which would see the person's credentials.

`--only-binary` does not cover a dependency that a wheel names by URL, which pip would build.

The last line of the output gives the digests of the wheels that pip read, and of those that it saw listed.
"""

import atexit
import errno
import hashlib
import json
import os
import runpy
import sys
from importlib import import_module
from typing import Any
from zipfile import ZipFile

BUILDERS = {os.path.basename(sys.executable), "git", "hg", "svn", "bzr"}


def refuse_builds(event: str, arguments: tuple[object, ...]) -> None:
    if event == "subprocess.Popen" and os.path.basename(str(arguments[0])) in BUILDERS:
        raise PermissionError(
            errno.EACCES, "a dependency is not a wheel, and only --install-scripts builds one"
        )


def report_wheels() -> None:
    opened: dict[str, str] = {}
    listed: dict[str, str] = {}
    evaluator = import_module("pip._internal.index.package_finder").LinkEvaluator
    open_archive, evaluate = ZipFile.__init__, evaluator.evaluate_link

    def open_noted(self: ZipFile, file: Any, *more: Any, **named: Any) -> None:
        open_archive(self, file, *more, **named)
        if isinstance(file, str) and file.endswith(".whl"):
            digest = hashlib.sha256()
            with open(file, "rb") as wheel:
                for block in iter(lambda: wheel.read(1 << 20), b""):
                    digest.update(block)
            opened[os.path.basename(file)] = digest.hexdigest()

    def evaluate_noted(self: object, link: Any) -> object:
        if link.is_wheel and link.hash_name == "sha256" and len(link.hash) == 64:
            listed[link.filename] = link.hash
        return evaluate(self, link)

    setattr(ZipFile, "__init__", open_noted)  # noqa: B010
    evaluator.evaluate_link = evaluate_noted
    atexit.register(lambda: print("\n" + json.dumps({"opened": opened, "listed": listed})))


report_wheels()
sys.addaudithook(refuse_builds)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
