"""Builds the harness with fuzz/Makefile, for tools that need their own flags or sources."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import corpus

ROOT = corpus.FUZZ.parent
LAYOUTS = ["", "_checking"]


def library_files(root: Path) -> list[Path]:
    """The C sources and headers of the library, without those of the tools' back ends."""
    outside = {"bench", "examples", "test"}
    files = (path.relative_to(root) for path in (root / "mcxt").rglob("*.[ch]"))
    return sorted(path for path in files if path.parts[1] not in outside)


def require_tools(*names: str) -> None:
    for name in names:
        if not shutil.which(name):
            raise SystemExit(f"{name} is not installed: run this through ci/bazelw")


@dataclass
class Build:
    root: Path
    out: Path
    flags: str

    def make(self, programs: list[str]) -> list[Path]:
        """Raises CalledProcessError, with the compiler's words, if they do not build."""
        require_tools("make", "clang", "ld.lld")
        self.out.mkdir(parents=True, exist_ok=True)
        paths = [self.out / program for program in programs]
        subprocess.run(
            [
                *("make", "-f", "fuzz/Makefile", f"-j{os.cpu_count()}", "CC=clang", "CXX=clang++"),
                *(f"CFLAGS={self.flags}", f"CXXFLAGS={self.flags} -fuse-ld=lld", "SANITIZER="),
                *("LIB_FUZZING_ENGINE=-fsanitize=fuzzer", f"OUT={self.out}", f"WORK={self.out}"),
                *map(str, paths),
            ],
            cwd=self.root,
            capture_output=True,
            text=True,
            check=True,
        )
        return paths


def replay_arguments(root: Path = ROOT) -> list[str]:
    """Makes the replay program run each target on its corpus, in the checkout or a copy of it."""
    return [
        f"{target}={root / path.relative_to(ROOT)}"
        for target in corpus.TARGETS
        for path in corpus.files_of(target)
    ]
