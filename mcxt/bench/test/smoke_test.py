#!/usr/bin/env python3
"""Runs a little of each suite. It checks that figures arrive, never how large a time is."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1] / "bench.py"


class SmokeTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # The cache starts empty, so conda-forge's peers are missing. Its name tests quoting.
        folder = tempfile.TemporaryDirectory(prefix="bench cache ")
        cls.addClassCleanup(folder.cleanup)
        cls.cache = Path(folder.name)

    def bench(self, *arguments):
        # Most of this test's time goes on compiling.
        return subprocess.run(
            [sys.executable, "-B", BENCH, "--quick", "--no-install", "--cflags=-O0", *arguments],
            env=os.environ | {"MCXT_CACHE": str(self.cache)},
            capture_output=True,
            encoding="utf-8",
        )

    def figures(self, *arguments):
        """Returns what was printed, and the figures by table, row and column."""
        result = self.bench(*arguments, "--out", self.cache / "out")
        self.assertEqual(result.returncode, 0, result.stderr)
        tables = json.loads((self.cache / "out/results.json").read_text())["tables"]
        return result.stdout, {
            key: {name: row["values"] for name, row in rows.items()} for key, rows in tables.items()
        }

    def assert_measured(self, values, columns):
        self.assertEqual({column for column, value in values.items() if value > 0}, set(columns))

    def test_shared_workloads_beside_every_debian_peer(self):
        printed, tables = self.figures("shared", "--filter", "nofree 64|per row|churn Slab|grow")
        freeing = ["mcxt", "mcxt palloc", "mimalloc 2", "jemalloc", "glibc", "talloc"]
        for name in ("fill nofree 64", "per row"):
            self.assert_measured(tables["shared"][name], [*freeing, "APR", "obstack", "bare bump"])
        for name in ("churn Slab", "grow"):
            self.assert_measured(tables["shared"][name], freeing)
        self.assertEqual(len(tables["shared"]), 4)
        self.assertIn("Missing: conda-forge's mimalloc=3, conda-forge's postgresql=18.", printed)
        self.assertRegex(printed, r"\| grow +(\| +[\d.,]+ ±\d+% ){2}\| +missing \|")
        self.assertIn("10 chunks, then reset", (self.cache / "out/chart.svg").read_text())

    def test_programs_give_time_and_peak_memory(self):
        _, tables = self.figures("programs", "--peers", "glibc")
        self.assertEqual(len(tables["programs"]), 8)
        for name, values in tables["programs"].items():
            if name != "COPY rows, peak MB":
                self.assert_measured(values, ["mcxt", "glibc"])

    def test_the_other_suites(self):
        rows = "^per request|1,000 contexts|1 to 256|small context|size 64|^zero48|8 KB"
        suites = ("cursor", "scale", "memory", "techniques", "buffers")
        _, tables = self.figures(*suites, "-f", rows, "-p", "2 threads|shift|call to|to 16")
        for table, row, columns in (
            ("cursor", "per request", ["cursor"]),
            ("scale", "1,000 contexts", ["mcxt"]),
            ("threads", "per request", ["1 thread", "2 threads"]),
            ("memory", "resident bytes per byte, sizes 1 to 256", ["mcxt"]),
            ("memory", "small context, bytes allocated", ["mcxt"]),
            ("size-classes", "size 64", ["mcxt", "shift loop"]),
            ("memset", "zero48", ["inline memset", "call to memset"]),
            ("buffers", "pread 8 KB", ["aligned to 64", "aligned to 16"]),
        ):
            self.assert_measured(tables[table][row], columns)

    def test_other_builds_of_the_library(self):
        _, tables = self.figures("exported", "debug", "-f", "^mix", "-p", "libmcxt.so|ASan.s")
        self.assert_measured(tables["exported"]["mix"], ["exported", "exported, libmcxt.so"])
        self.assert_measured(tables["debug"]["mix"], ["release", "ASan's malloc"])

    def test_bad_arguments_are_explained(self):
        for arguments, message in (
            (["fastest"], "there is no suite 'fastest'"),
            (["--filter", "("], "is not a regular expression"),
            (["--filter", "no such row"], "no row matches"),
            (["--publish"], "--publish needs the whole benchmark"),
            (["shared", "--against", str(self.cache)], "does not hold mcxt's sources"),
        ):
            result = self.bench(*arguments)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)
            self.assertNotIn("Traceback", result.stderr)


if __name__ == "__main__":
    unittest.main()
