"""Describes an environment's packages (`describe`), or writes their programs anew (`scripts`).

A package's digest is the same whichever of pip and uv installed it, and for whichever Python. So it
leaves out what those write themselves: bytecode, their own records, C headers, which they put in
different places, and the programs that they make from entry points. Nothing is imported from the
environment.
"""

import base64
import csv
import hashlib
import json
import re
import sys
from collections import defaultdict
from importlib.metadata import Distribution, EntryPoint, distributions
from pathlib import Path

STEP, ROOT, REQUIREMENT = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
[SITE] = ROOT.glob("lib/python*/site-packages")
RECORDS = r"RECORD|INSTALLER|REQUESTED|WHEEL|(direct_url|uv_cache|uv_build)\.json"
GENERATED = re.compile(
    rf"[^/]+\.dist-info/({RECORDS})|(.*/)?__pycache__/[^/]*\.pyc|include/.*|\.lock|bin/pip[\d.]*"
)


def describe() -> None:
    packages = {normal(found.metadata["Name"]): found for found in installed()}
    owners: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, package in packages.items():
        for row in filter(None, csv.reader((package.read_text("RECORD") or "").splitlines())):
            owners[re.sub(r"^(\.\./)+", "", row[0])][name] = "".join(row[1:2])
    made = {name: {f"bin/{entry.name}" for entry in programs(found)} for name, found in packages.items()}
    own = normal(re.split(r"[\[=<>~!]", REQUIREMENT)[0])
    digests: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
    for path, file in sorted(files()):
        # A file that no package lists counts as the tool's own.
        listed = owners[path] or {own: ""}
        found = hashlib.sha256(file.read_bytes()).digest()
        spelled = "sha256=" + base64.urlsafe_b64encode(found).decode().rstrip("=")
        # Of several packages' copies of one file, the installers keep whichever they wrote last. So each
        # package counts the hash that it lists, if the file is one of those or some package lists none.
        is_any_copy = len(listed) > 1 and (spelled in listed.values() or "" in listed.values())
        for name in [name for name in listed if path not in made.get(name, ())]:
            content = listed[name] if is_any_copy else found.hex()
            digests[name].update(f"{path}\0{content}\0".encode(errors="surrogateescape"))
    described = {
        name: {
            "version": package.version,
            "tags": re.findall(r"(?m)^Tag: *(\S+)", package.read_text("WHEEL") or ""),
            "files": digests[name].hexdigest(),
            "url": json.loads(package.read_text("direct_url.json") or "{}").get("url"),
        }
        for name, package in packages.items()
    }
    python, version = SITE.parent.name.rstrip("t"), ".".join(map(str, sys.version_info[:3]))
    json.dump({"python": python, "python_version": version, "packages": described}, sys.stdout)


def scripts() -> None:
    """A wheel with no pinned hash could bring its own file for a program, and no digest would show it."""
    for entry in [entry for package in installed() for entry in programs(package)]:
        target = re.match(r"([\w.]+)\s*:\s*([\w.]+)", entry.value)
        if not target or "/" in entry.name:
            sys.exit(f"the entry point {entry.name} names no program")
        module, function = target.groups()
        start = f"from {module} import {function.split('.')[0]}\n\nif __name__ == '__main__':\n"
        (SITE / "bin" / entry.name).write_text(f"#!python\nimport sys\n{start}    sys.exit({function}())\n")


def installed() -> list[Distribution]:
    return [found for found in distributions(path=[str(SITE)]) if found.read_text("RECORD")]


def programs(package: Distribution) -> list[EntryPoint]:
    return [entry for entry in package.entry_points if entry.group in ("console_scripts", "gui_scripts")]


def files() -> list[tuple[str, Path]]:
    found = [(str(file.relative_to(SITE)), file) for file in SITE.rglob("*")]
    found += [(f"bin/{file.name}", file) for file in ROOT.glob("bin/*") if not file.is_symlink()]
    return [(path, file) for path, file in found if file.is_file() and not GENERATED.fullmatch(path)]


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


{"describe": describe, "scripts": scripts}[STEP]()
