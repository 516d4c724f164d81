#!/usr/bin/env python3
"""Installs mcxt's headers, libraries, and pkg-config and CMake packages, in every variant."""

import argparse
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import payload


@dataclass
class Variant:
    name: str
    library: str
    flags: list[str]


class Installer:
    """Puts files under a folder. Each replaces the old one whole, which a program may be using."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def make_room(self, name: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path

    def write(self, name: str, content: bytes) -> None:
        self.make_room(name).write_bytes(content)

    def link(self, name: str, target: str) -> None:
        self.make_room(name).symlink_to(target)


def render(template: str, **values: str) -> bytes:
    """Returns a template with each @NAME@ replaced."""
    text = (payload.BUILT / "templates" / template).read_text("utf-8")
    return os.fsencode(re.sub(r"@(\w+)@", lambda name: values[name[1].lower()], text))


def install_variant(installer: Installer, prefix: Path, variant: Variant, version: str) -> None:
    static, shared = f"lib{variant.library}.a", f"lib{variant.library}.so"
    soname = f"{shared}.{version.split('.')[0]}"
    installer.write(f"lib/{static}", (payload.BUILT / static).read_bytes())
    installer.write(f"lib/{shared}.{version}", (payload.BUILT / shared).read_bytes())
    installer.link(f"lib/{soname}", f"{shared}.{version}")
    installer.link(f"lib/{shared}", soname)
    package = render(
        "mcxt.pc.in",
        prefix=re.sub(r"""([\s\\'"#])""", r"\\\1", str(prefix)),
        library=variant.library,
        variant=variant.name,
        version=version,
        flags="".join(f" {flag}" for flag in variant.flags),
        # The loader searches /usr by itself.
        rpath="" if prefix == Path("/usr") else " -Wl,-rpath,${libdir}",
    )
    installer.write(f"lib/pkgconfig/{variant.library}.pc", package)


def install_cmake_package(installer: Installer, variants: list[Variant], version: str) -> None:
    imports = "\n".join(f"_mcxt_import({' '.join([v.library, *v.flags])})" for v in variants)
    for name in ("mcxt-config.cmake", "mcxt-config-version.cmake"):
        text = render(f"{name}.in", imports=imports, version=version, major=version.split(".")[0])
        installer.write(f"lib/cmake/mcxt/{name}", text)


def install(installer: Installer, prefix: Path, version: str) -> None:
    described = json.loads((payload.BUILT / "variants.json").read_bytes())
    variants = [Variant(**fields) for fields in described]
    for name, content in payload.headers().items():
        installer.write(f"include/mcxt/{name}", content)
    for variant in variants:
        install_variant(installer, prefix, variant, version)
    install_cmake_package(installer, variants, version)
    installer.write("share/mcxt/mcxt_gdb.py", Path("mcxt/debugger/mcxt_gdb.py").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="ci/bazelw run //:install --",
        description=__doc__,
        epilog="If DESTDIR is set, the files go under DESTDIR/PREFIX and still name PREFIX.",
    )
    parser.add_argument("prefix", metavar="PREFIX", type=payload.user_path, help="e.g. ~/.local")
    prefix = parser.parse_args().prefix
    staging = os.environ.get("DESTDIR")
    root = payload.user_path(staging) / prefix.relative_to("/") if staging else prefix

    os.umask(0o022)
    version = payload.version()
    try:
        install(Installer(root), prefix, version)
    except OSError as error:
        sys.exit(f"cannot install in {root}: {error.filename}: {error.strerror}")
    print(f"Installed mcxt {version} in {root}")
    print(f"If pkg-config does not find it, add {prefix}/lib/pkgconfig to PKG_CONFIG_PATH.")


if __name__ == "__main__":
    main()
