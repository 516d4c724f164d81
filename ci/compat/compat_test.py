#!/usr/bin/env python3
"""Holds today's libraries to a release. Usage: compat_test.py RELEASE [TEST...]

A release's program is made of the tests in its folder and in those of the releases before it.
"""

import functools
import re
import sys
import unittest
from pathlib import Path

from support import (
    DEFINES,
    build,
    compilers,
    installed,
    launcher,
    library,
    new_folder,
    run,
)

COMPAT = Path("ci/compat").absolute()
RELEASE = COMPAT / sys.argv.pop(1)
FROZEN = ("-DFROZEN_HEADER", f"-I{RELEASE}/include")

CMAKE_PROJECT = f"""cmake_minimum_required(VERSION 3.16)
project(consumer C)
find_package(mcxt {RELEASE.name} REQUIRED)
"""


def version_of(folder):
    return [int(part) for part in folder.name.split(".")]


def lines_of(name):
    return (RELEASE / name).read_text().splitlines()


def soname(variant):
    """The name under which the release's programs ask for a variant."""
    stem = f"lib{library(variant)}."
    return next(name for name in lines_of("libraries.txt") if name.startswith(stem))


def sources(compiler):
    tests = sorted(COMPAT.glob("*/*_test.c*"))
    tests = [test for test in tests if version_of(test.parent) <= version_of(RELEASE)]
    # C++ is left to gcc, whose default is C++17. MSan would also need the C++ library rebuilt.
    if compiler[0] == "clang":
        tests = [test for test in tests if test.suffix == ".c"]
    return [COMPAT / "harness.c", *tests]


@functools.cache
def program(compiler, flags, linked="release"):
    flags = [*flags, "-gdwarf-4", "-D_GNU_SOURCE", f"-I{COMPAT}"]
    libraries = [installed() / "lib" / soname(linked), "-lcmocka", "-lstdc++", "-pthread"]
    return build(*compiler, *flags, *sources(compiler), *libraries)


def check(program, variant, linked="release"):
    """Runs a program on a variant, which takes the place of the library that it was linked with."""
    folder = new_folder()
    (folder / soname(linked)).symlink_to(installed() / "lib" / soname(variant))
    settings = {"LD_LIBRARY_PATH": str(folder), "STORED_SEGMENT": str(RELEASE / "segment.txt")}
    # The tests free badly on purpose, which Memcheck would count as errors.
    settings["MCXT_BAD_FREE"] = "raise"
    output = run(*launcher(variant), program, LD_BIND_NOW="1", **settings)
    assert output.endswith(f"variant {variant}\n"), output
    return output


def symbols(binary, defined):
    """Returns the dynamic symbols that a binary defines, or needs, each as 'NAME TYPE'."""
    rows = [line.split() for line in run("readelf", "--dyn-syms", "--wide", binary).splitlines()]
    rows = [row for row in rows if len(row) > 7 and (row[6] != "UND") == defined]
    return {f"{row[7].split('@')[0]} {row[3]}" for row in rows}


def optimised(compiler=("cc",)):
    return program(compiler, ("-O2", *FROZEN))


class Records(unittest.TestCase):
    def test_the_frozen_files_are_unchanged(self):
        run("sha256sum", "--check", "SHA256SUMS", cwd=RELEASE)

    def test_every_library_keeps_its_soname_and_symbols(self):
        for name in lines_of("libraries.txt"):
            with self.subTest(library=name):
                path = installed() / "lib" / name
                self.assertIn(f"soname: [{name}]", run("readelf", "--dynamic", path))
                self.assertEqual(set(lines_of("exports.txt")) - symbols(path, defined=True), set())

    def test_cmake_finds_the_package_by_the_version_of_the_release(self):
        project = new_folder()
        (project / "CMakeLists.txt").write_text(CMAKE_PROJECT)
        run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={installed()}", cwd=project)

    def test_the_program_uses_every_symbol(self):
        self.assertEqual(set(lines_of("exports.txt")) - symbols(optimised(), defined=False), set())


class Programs(unittest.TestCase):
    def test_one_binary_runs_on_each_variant_that_needs_no_sanitizer(self):
        for variant in "release", "checking", "valgrind":
            with self.subTest(variant=variant):
                output = check(optimised(), variant)
                self.assertRegex(output, rf"header {re.escape(RELEASE.name)}\.")

    def test_clang(self):
        check(optimised(tuple(compilers("release")[1])), "release")

    def test_sanitizers(self):
        for variant in "asan", "msan":
            with self.subTest(variant=variant):
                compiler = tuple(compilers(variant)[0])
                flags = ("-O0", *DEFINES[variant], *FROZEN)
                check(program(compiler, flags, variant), variant, variant)

    def test_without_the_inline_path(self):
        binary = program(("cc",), ("-O0", *DEFINES["checking"], *FROZEN), "checking")
        for variant in "checking", "release":
            with self.subTest(variant=variant):
                check(binary, variant, "checking")

    def test_the_source_compiles_against_the_present_header(self):
        check(
            program(("cc",), ("-O0", "-Wall", "-Wextra", "-Werror", f"-I{installed()}/include")),
            "release",
        )


if __name__ == "__main__":
    unittest.main()
