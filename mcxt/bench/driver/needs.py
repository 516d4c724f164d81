"""The packages that parts of the benchmark need, and how to get them."""

import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

# The same folder as in ci/provide.sh.
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("MCXT_CACHE") or _USER_CACHE / "mcxt").absolute()


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Need:
    """A package, known by a header or a program that it provides."""

    name: str
    install: tuple[str, ...]  # a function of the script, and its arguments
    header: str = ""
    program: str = ""
    script: str = "ci/provide.sh"

    def is_present(self) -> bool:
        if self.program:
            return shutil.which(self.program) is not None
        probe = ["gcc", "-M", "-MG", "-xc", "-"]
        source = f"#if !__has_include(<{self.header}>)\n#error\n#endif\n"
        result = subprocess.run(probe, input=source, capture_output=True, text=True, check=False)
        return result.returncode == 0


def debian(package: str, header: str = "", program: str = "") -> Need:
    return Need(f"Debian's {package}", ("provide_packages", package), header, program)


def conda(folder: str, spec: str, header: str) -> Need:
    return Need(
        f"conda-forge's {spec}", ("provide_conda", folder, spec), f"{CACHE}/{folder}/{header}"
    )


@functools.cache
def obtain(need: Need, may_install: bool) -> bool:
    """Returns whether the package is there, after trying to install it if need be."""
    if need.is_present():
        return True
    if may_install:
        script = ["bash", "-c", 'source "$0" && "$@"', str(ROOT / need.script)]
        subprocess.run([*script, *need.install], check=False)
    return need.is_present()


GCC = debian("gcc", program="gcc")
MAKE = debian("make", program="make")
CLANG = debian("clang", program="clang")
VALGRIND = debian("valgrind", program="valgrind")
