"""Makes (`create`) and completes (`finish`) a virtual environment, importing nothing from it.

No file names the environment's own place, so two installs of one release are the same tree, and a
diff between two releases shows only what their packages changed.
"""

import csv
import json
import multiprocessing
import os
import py_compile
import re
import sys
import warnings
from importlib.metadata import Distribution, distributions
from pathlib import Path

STEP, ROOT, REQUIREMENT = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
VERSION = "{}.{}".format(*sys.version_info)
SITE = ROOT / "lib" / f"python{VERSION}{'t' if 't' in sys.abiflags else ''}" / "site-packages"

# To sh, this starts the Python beside the script; to Python, it is a comment and a string.
PORTABLE_START = b"""#!/bin/sh\n'''exec' "$(dirname -- "$0")/python3" "$0" "$@"\n' '''\n"""
INSTALLED_START = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*python.*\n")
OF_FILE = re.compile(r"[^/]+\.dist-info/(direct_url|uv_cache)\.json")


def create() -> None:
    SITE.mkdir(parents=True)
    (ROOT / "bin").mkdir()
    (ROOT / "bin/python3").symlink_to(sys.executable)
    (ROOT / "bin/python").symlink_to("python3")
    (ROOT / "lib64").symlink_to("lib")
    home = os.path.dirname(sys.executable)
    (ROOT / "pyvenv.cfg").write_text(f"home = {home}\ninclude-system-site-packages = false\n")
    print(SITE)


def finish() -> None:
    (SITE / ".lock").unlink(missing_ok=True)
    scripts = move_scripts()
    written = re.split(r"[\[=<>~!]", REQUIREMENT)[0]
    name = normal(written)
    refuse_local_dependencies(name)
    owned = {normal(found.metadata["Name"]): (found, mend_record(found)) for found in installed()}
    package, own_scripts = owned[name]
    programs = {script: f"bin/{script}" for script in own_scripts if script in scripts}
    # uvx starts the program that is spelt as the package was, even if a dependency brings it.
    alike = [script for script in programs if normal(script) == name]
    for script in [written] if written in scripts else alike[:1]:
        programs = {script: f"bin/{script}"}
    module = name.replace("-", "_")
    if not programs and (SITE / module / "__main__.py").is_file():
        programs[name] = f"-m {module}"
    for shipped in list(SITE.glob("**/__pycache__/*.pyc")):
        shipped.unlink()
    # A process for each package, since what one compiled before can change the bytes it writes.
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        pool.map(compile_below, sorted(SITE.iterdir()), chunksize=1)
    report = {
        "name": name,
        "version": package.version,
        "programs": programs,
        "all_programs": {**{script: f"bin/{script}" for script in scripts}, **programs},
        "native": [f"bin/{script}" for script, is_python in scripts.items() if not is_python],
    }
    json.dump(report, sys.stdout)


def installed() -> list[Distribution]:
    return [found for found in distributions(path=[str(SITE)]) if found.read_text("RECORD")]


def refuse_local_dependencies(own: str) -> None:
    """A wheel of this machine would be copied into the tree, where the tool could read it with no grant."""
    for found in installed():
        name, origin = normal(found.metadata["Name"]), found.read_text("direct_url.json")
        if origin and name != own and not json.loads(origin)["url"].startswith(("https://", "http://")):
            sys.exit(f"its dependency {name} comes from this machine's files, and not from an index")


def move_scripts() -> dict[str, bool]:
    """Moves the programs to `bin`, and says which of them are Python."""
    scripts = {}
    for script in sorted(SITE.glob("bin/*")):
        target = ROOT / "bin" / script.name
        if script.is_file() and not os.path.lexists(target):
            text = script.read_bytes()
            start = INSTALLED_START.match(text)
            if start:
                script.write_bytes(PORTABLE_START + text[start.end() :])
            script.rename(target)
            scripts[script.name] = start is not None
    return scripts


def mend_record(package: Distribution) -> list[str]:
    """Points a package's list of files to its moved programs, and returns their names."""
    rows = list(csv.reader((package.read_text("RECORD") or "").splitlines()))
    # An install from a file records that file's place and time.
    for row in [row for row in rows if row and OF_FILE.fullmatch(row[0])]:
        (SITE / row[0]).unlink(missing_ok=True)
        rows.remove(row)
    scripts = []
    for row in filter(None, rows):
        script = re.fullmatch(r"(?:\.\./)*bin/([^/]+)", row[0])
        if script:
            row[:] = [f"../../../bin/{script[1]}", "", ""]
            scripts.append(script[1])
    own = re.compile(r"[^/]+\.dist-info/RECORD")
    for path in [row[0] for row in rows if row and own.fullmatch(row[0])][:1]:
        with open(SITE / path, "w", newline="", encoding="utf-8") as record:
            csv.writer(record).writerows(sorted(rows))
    return scripts


def compile_below(top: Path) -> None:
    """Bytecode is checked against its source's hash, and replaces any that a wheel brought."""
    warnings.simplefilter("ignore")
    checked = py_compile.PycInvalidationMode.CHECKED_HASH
    for source in sorted(top.rglob("*.py")) if top.is_dir() else [top]:
        if source.suffix == ".py" and source.is_file():
            # Packages ship templates and fixtures that are not valid Python; `quiet` skips them.
            shown = str(source.relative_to(ROOT))
            py_compile.compile(str(source), dfile=shown, invalidation_mode=checked, quiet=2)


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


{"create": create, "finish": finish}[STEP]()
