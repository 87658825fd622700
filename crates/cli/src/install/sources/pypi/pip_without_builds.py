"""Runs pip so that it cannot start a package's build, which would see the person's credentials.

`--only-binary` does not cover a dependency that a wheel names by URL, which pip would build.
"""

import errno
import os
import runpy
import sys

BUILDERS = {os.path.basename(sys.executable), "git", "hg", "svn", "bzr"}


def refuse_builds(event: str, arguments: tuple[object, ...]) -> None:
    if event == "subprocess.Popen" and os.path.basename(str(arguments[0])) in BUILDERS:
        raise PermissionError(errno.EACCES, "a dependency is not a wheel, and only --install-scripts builds one")


sys.addaudithook(refuse_builds)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
