#!/usr/bin/env python3
"""Builds the static binaries and their npm, Python and Debian packages, and signs them.

The same commit and toolchain give the same bytes. docs/packages.md says what the machine needs.
"""

import argparse
import base64
import gzip
import hashlib
import io
import json
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import NamedTuple

NAME = "mcp-verify"
HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
VERSION: str = PACKAGE["version"]
SUMMARY: str = tomllib.loads((ROOT / "crates/cli/Cargo.toml").read_text())["package"]["description"]
# Each architecture as `uname -m` spells it, with Debian's and npm's names for it.
ARCHITECTURES = {"x86_64": ("amd64", "x64"), "aarch64": ("arm64", "arm64")}
# Every file in every archive has this time, which is the earliest that a zip can hold.
TIME = 315532800


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


Files = dict[str, File]


def read(path: Path, mode: int = 0o644) -> File:
    return File(path.read_bytes(), mode)


def output(*command: str | Path) -> bytes:
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def compile_binary(machine: str) -> Path:
    target, folder = f"{machine}-unknown-linux-gnu", ROOT / "target"
    subprocess.run(["cargo", "fetch", "--locked", "--target", target], cwd=ROOT, check=True)
    # Panic messages hold the paths of source files, which differ between machines and between mirrors.
    sources = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"), "registry/src")
    places = [f"{ROOT}=/{NAME}", *(f"{registry}=/crates" for registry in sorted(sources.iterdir()))]
    flags = ["-Ctarget-feature=+crt-static", f"-Clinker={machine}-linux-gnu-gcc"]
    variables = {
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags + [f"--remap-path-prefix={place}" for place in places]),
        "CFLAGS": " ".join(f"-ffile-prefix-map={place}" for place in places),
    }
    build = ["cargo", "build", "--locked", "--release", "--package", NAME, "--target", target]
    subprocess.run([*build, "--target-dir", str(folder)], cwd=ROOT, env=os.environ | variables, check=True)
    return folder / target / "release" / NAME


def compress(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=6, mtime=0)


def tarball(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, file in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(file.content), file.mode, TIME
            archive.addfile(entry, io.BytesIO(file.content))
    return compress(buffer.getvalue())


def npm_package(binaries: dict[str, File]) -> bytes:
    manifest = {
        "name": NAME,
        "version": VERSION,
        "description": SUMMARY,
        "license": PACKAGE["license"],
        "bin": {NAME: f"bin/{NAME}"},
        "os": ["linux"],
        "cpu": [ARCHITECTURES[machine][1] for machine in binaries],
    }
    files = {f"{machine}/{NAME}": binary for machine, binary in binaries.items()} | {
        "package.json": File(json.dumps(manifest, indent=2).encode() + b"\n"),
        f"bin/{NAME}": read(HERE / "npm/launcher", 0o755),
        "README.md": read(ROOT / "README.md"),
        "LICENSE": read(ROOT / "LICENSE"),
    }
    return tarball({f"package/{name}": file for name, file in files.items()})


def wheel(machine: str, binary: File) -> tuple[str, bytes]:
    """A static binary needs no C library, so one wheel serves both glibc and musl."""
    stem, systems = f"mcp_verify-{VERSION}", [f"manylinux_2_17_{machine}", f"musllinux_1_1_{machine}"]
    tags = "".join(f"Tag: py3-none-{system}\n" for system in systems)
    metadata = (
        f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\nSummary: {SUMMARY}\n"
        f"License: {PACKAGE['license']}\nDescription-Content-Type: text/markdown\n\n"
    )
    files = {
        f"{stem}.data/scripts/{NAME}": binary,
        f"{stem}.dist-info/METADATA": File(metadata.encode() + (ROOT / "README.md").read_bytes()),
        f"{stem}.dist-info/LICENSE": read(ROOT / "LICENSE"),
        f"{stem}.dist-info/WHEEL": File(
            f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: false\n{tags}".encode()
        ),
    }
    record = ""
    for name, file in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(file.content).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(file.content)}\n"
    files[f"{stem}.dist-info/RECORD"] = File(f"{record}{stem}.dist-info/RECORD,,\n".encode())
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, file in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | file.mode) << 16
            archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-{'.'.join(systems)}.whl", buffer.getvalue()


def manuals(program: Path) -> Files:
    """The completions and the manual pages, by their paths below `share`."""
    completions = {
        "bash": f"bash-completion/completions/{NAME}",
        "fish": f"fish/vendor_completions.d/{NAME}.fish",
        "zsh": f"zsh/vendor-completions/_{NAME}",
    }
    files = {path: File(output(program, "completions", shell)) for shell, path in completions.items()}
    with tempfile.TemporaryDirectory() as folder:
        output(program, "man", "--out", folder)
        pages = Path(folder).iterdir()
        return files | {f"man/man1/{page.name}.gz": File(compress(page.read_bytes())) for page in pages}


def debian_package(machine: str, binary: File, shared: Files) -> tuple[str, bytes]:
    architecture = ARCHITECTURES[machine][0]
    files = {f"usr/share/{name}": file for name, file in shared.items()} | {
        f"usr/bin/{NAME}": binary,
        f"usr/share/{NAME}/apparmor-profile": read(HERE / "debian/apparmor-profile"),
        f"usr/share/doc/{NAME}/copyright": read(ROOT / "LICENSE"),
    }
    control = (
        f"Package: {NAME}\nVersion: {VERSION}\nArchitecture: {architecture}\nMaintainer: {NAME} maintainers\n"
        f"Installed-Size: {sum(len(file.content) for file in files.values()) >> 10}\n"
        f"Section: utils\nPriority: optional\nDescription: {SUMMARY}\n"
    )
    files["DEBIAN/control"] = File(control.encode())
    files |= {f"DEBIAN/{name}": read(HERE / "debian" / name, 0o755) for name in ["postinst", "postrm"]}
    with tempfile.TemporaryDirectory() as folder:
        tree, package = Path(folder, "tree"), Path(folder, "package.deb")
        write(tree, files)
        command = ["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", str(tree), str(package)]
        variables = os.environ | {"SOURCE_DATE_EPOCH": str(TIME)}
        subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
        return f"{NAME}_{VERSION}_{architecture}.deb", package.read_bytes()


def write(folder: Path, files: Files) -> None:
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(file.content)
        (folder / name).chmod(file.mode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--key", required=True, help="the signing key, as `mcp-verify sign` takes it")
    parser.add_argument("--out", required=True, type=Path, help="a new folder; OUT.manifest.json signs it")
    parser.add_argument(
        "machines",
        nargs="*",
        default=list(ARCHITECTURES),
        metavar="MACHINE[=BINARY]",
        help="x86_64 or aarch64, with its binary if that is built already (default: build both)",
    )
    arguments = parser.parse_args()
    given = dict(sorted(entry.partition("=")[::2] for entry in arguments.machines))
    out: Path = arguments.out.resolve()
    if not given.keys() <= ARCHITECTURES.keys() or platform.machine() not in given:
        parser.error(f"choose among {' and '.join(ARCHITECTURES)}, with this machine's, whose binary signs")
    if out.exists():
        parser.error(f"{out} exists; remove it, or name another folder")
    os.umask(0o022)

    paths = {name: Path(path).resolve() if path else compile_binary(name) for name, path in given.items()}
    program, binaries = paths[platform.machine()], {name: read(path, 0o755) for name, path in paths.items()}
    shared, packages = manuals(program), {f"{NAME}-{VERSION}.tgz": npm_package(binaries)}
    for machine, binary in binaries.items():
        archive = {NAME: binary, "LICENSE": read(ROOT / "LICENSE")}
        archive |= {f"share/{name}": file for name, file in shared.items()}
        packages[f"{NAME}-{VERSION}-{machine}-linux.tar.gz"] = tarball(archive)
        packages.update([wheel(machine, binary), debian_package(machine, binary, shared)])
    write(out, {name: File(content) for name, content in packages.items()})
    signing = ["--key", arguments.key, "--name", NAME, "--version", VERSION, "--out", f"{out}.manifest.json"]
    subprocess.run([str(program), "sign", str(out), *signing], check=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"error: {failure}\ndocs/packages.md says what the build needs.")
