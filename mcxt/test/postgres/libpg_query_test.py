#!/usr/bin/env python3
"""Builds libpg_query as docs/postgresql.md says, and compares it with stock."""

import functools
import os
import re
import unittest
from concurrent.futures import ThreadPoolExecutor

from postgres_code import HERE, archive_of, libpg_query, on_mcxt
from support import attempt, build, installed, launcher, new_folder, run

FULL = "FULL" in os.environ
ROOT = libpg_query()

INCLUDES = [
    f"-I{ROOT / each}" for each in ("", "vendor", "src", "src/include", "src/postgres/include")
]
FLAGS = [*INCLUDES, "-O2" if FULL else "-O0", "-w", "-fno-strict-aliasing", "-fwrapv", "-fPIC"]
ASAN = ["-fsanitize=address", "-fno-omit-frame-pointer", "-g1"]

# Each build's flags, and the variant of mcxt that it links.
BUILDS = {
    "stock": ([], None),
    "release": ([], "release"),
    "asan": (ASAN, "asan"),
    "stock asan": (ASAN, None),
}

NORMALIZE = ROOT / "src/pg_query_normalize.c"


def edited(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), flags=re.DOTALL)
    assert count == 1, f"{path} has changed"
    copy = new_folder() / path.name
    copy.write_text(text)
    return copy


def mended_normalize():
    return edited(NORMALIZE, r"foreach_delete_current\((\w+)", r"\1 = \g<0>")


def sources(is_stock):
    paths = sorted([*ROOT.glob("src/*.c"), *ROOT.glob("src/postgres/*.c")])
    if is_stock:
        return paths
    # The one function that reaches into the allocator.
    start = r"(void pg_query_free_top_memory_context\(MemoryContext context\)\n\{).*?\n\}"
    main = edited(ROOT / "src/pg_query.c", start, r"\1 MemoryContextReleaseThread(); }")
    return [main, *(p for p in paths if "_mmgr_" not in p.name and p.name != "pg_query.c")]


def flags_of(name):
    flags, variant = BUILDS[name]
    return [*FLAGS, *flags, *(on_mcxt() if variant else [])]


def in_parallel(function, items):
    installed()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


def compile_all(flags, paths):
    objects = in_parallel(lambda path: build("gcc", "-c", *flags, path), paths)
    return {path.name: each for path, each in zip(paths, objects)}


@functools.cache
def other_libraries():
    """These use only malloc, so every build shares them."""
    paths = [*ROOT.glob("vendor/*/*.c"), *ROOT.glob("protobuf/*.c")]
    return compile_all([*FLAGS, "-O1"], paths)


@functools.cache
def objects(name):
    return compile_all(flags_of(name), sources(BUILDS[name][1] is None)) | other_libraries()


@functools.cache
def inputs(name, has_bug):
    """Returns what to link for a build. On mcxt its bug is mended, since it would crash."""
    flags, variant = BUILDS[name]
    is_mended = variant is not None and not has_bug
    parts = objects(name) | (compile_all(flags_of(name), [mended_normalize()]) if is_mended else {})
    archive = new_folder() / "libpg_query.a"
    # They all have one name, which ar would take for one member.
    run("ar", "qcs", archive, *parts.values())
    return archive, [*([archive_of(variant)] if variant else []), *flags, "-pthread", "-lm"]


def program(name, source, *flags):
    archive, rest = inputs(name, False)
    return build("gcc", "-w", *INCLUDES, *flags, source, archive, *rest)


def regress(name, files, has_bug=False):
    """Loads a build with dlopen, and returns how its run through some SQL ended."""
    archive, rest = inputs(name, has_bug)
    library = build(
        "gcc", "-shared", "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", *rest
    )
    driver = build(
        "gcc", "-O2", "-D_GNU_SOURCE", *INCLUDES, *BUILDS[name][0], HERE / "regress.c", "-ldl"
    )
    return attempt(*launcher("release"), driver, library, *files, **options())


def options():
    # libpg_query and its tests leak some of what they take from malloc.
    return {"ASAN_OPTIONS": "detect_leaks=0"}


def lines_of(result):
    assert result.returncode == 0, f"status {result.returncode}\n{result.stderr}"
    return result.stdout.splitlines()


def sql_files():
    return sorted(ROOT.glob("test/sql/*/*.sql"))


@functools.cache
def stock_lines():
    return lines_of(regress("stock", sql_files()))


class LibpgQuery(unittest.TestCase):
    def assert_same_lines(self, ours, stock):
        self.assertEqual([pair for pair in zip(ours, stock) if pair[0] != pair[1]][:5], [])
        self.assertEqual(len(ours), len(stock))

    def test_its_own_test_programs_pass(self):
        makefile = (ROOT / "Makefile").read_text()
        names = re.findall(r"^(test/\w+): \1\.c", makefile, re.MULTILINE)
        self.assertEqual(len(names), 14)
        for name in "release", "asan":
            inputs(name, False)

            def run_test(test, name=name):
                binary = program(name, ROOT / f"{test}.c")
                run(*launcher(name), binary, cwd=ROOT, **options())

            in_parallel(run_test, names)
            actual = ROOT / "test/plpgsql_samples.actual.json"
            expected = ROOT / "test/plpgsql_samples.expected.json"
            self.assertTrue(actual.read_text() == expected.read_text())
            actual.unlink()

    def test_the_regression_sql_comes_out_as_from_stock(self):
        stock = stock_lines()
        statements = [line for line in stock if line.startswith("statement ")]
        errors = [line for line in statements if "!" in line]
        print(f"{len(statements)} statements, {len(errors)} with an error")
        self.assertGreater(len(statements), 40000)
        self.assertGreater(len(errors), 100)
        self.assert_same_lines(lines_of(regress("release", sql_files())), stock)

    def test_and_so_it_does_under_asan(self):
        files = sql_files() if FULL else sql_files()[::8]
        stock = stock_lines() if FULL else lines_of(regress("stock", files))
        self.assert_same_lines(lines_of(regress("asan", files)), stock)

    def test_asan_finds_its_use_after_free(self):
        query = new_folder() / "query.sql"
        query.write_text("select a from t group by a,b;")
        report = regress("asan", [query], has_bug=True).stderr
        self.assertRegex(report, r"AddressSanitizer: (heap-use-after-free|use-after-poison)")
        self.assertRegex(report, r"#0 \S+ in const_record_walker \S*pg_query_normalize.c:502")
        self.assertRegex(report, r"(?s)freed here:.*list_delete_nth_cell.*pg_query_normalize.c:505")
        if FULL:
            self.assertEqual(len(lines_of(regress("stock asan", [query]))), 1)

    def test_errors_arrive_as_its_own(self):
        for name in "release", "asan":
            binary = program(name, HERE / "in_tree/errors.c", *on_mcxt())
            run(*launcher(name), binary)
            result = attempt(*launcher(name), binary, "with no handler", **options())
            self.assertEqual(result.returncode, 1)
            self.assertIn("FATAL", result.stdout + result.stderr)


def tearDownModule():
    print(f"{sum(os.times()[:4]):.0f} s of processor time")


if __name__ == "__main__":
    unittest.main()
