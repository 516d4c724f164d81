"""PostgreSQL's code, from packages, as the tests here need it."""

import functools
import os
from pathlib import Path

from support import installed, new_folder, run

HERE = Path("mcxt/test/postgres").absolute()
BENCH = Path("mcxt/bench").absolute()


def unpacked(variable):
    archive = Path(os.environ[variable])
    if archive.stat().st_size == 0:
        raise AssertionError(f"{archive.stem} is not installed: run this test through ci/bazelw")
    folder = new_folder()
    run("tar", "-xf", archive, "-C", folder)
    return folder


@functools.cache
def libpg_query():
    return unpacked("LIBPG_QUERY")


@functools.cache
def headers(version):
    """Returns the folder of a version's server headers."""
    return unpacked("POSTGRESQL18") if version == 18 else libpg_query() / "src/postgres/include"


def header_flags(version):
    # conda-forge's build was configured for gcc, and for a glibc that had <xlocale.h>.
    configured = ["-Dgnu_printf=__printf__", f"-isystem{BENCH}/peers/compat"]
    return ["-D_GNU_SOURCE", f"-I{headers(version)}", *configured]


def on_mcxt():
    return [f"-I{installed()}/include", "-include", "mcxt/postgres.h"]


def archive_of(variant):
    return installed() / "lib" / ("libmcxt.a" if variant == "release" else f"libmcxt-{variant}.a")
