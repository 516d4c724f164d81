#!/usr/bin/env python3
"""Profiles as the real `go tool pprof` reads them, and the example service's two bugs."""

import gzip
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SERVICE, PLANTED = (os.path.abspath(path) for path in sys.argv[1:3])
REQUESTS = 1_000_000
LEAK = REQUESTS // 10 * 640


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *command, **settings):
        environment = os.environ | {"HOME": str(self.folder)} | settings
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)

    def pprof(self, *arguments):
        if not shutil.which("go"):
            self.fail("this test needs go: install Debian's package golang-go")
        result = self.start("go", "tool", "pprof", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout.decode()

    def flat(self, *arguments):
        """Each function's own figure, largest first."""
        rows = re.findall(
            r"^ *(\d+)B? +\S+% +\S+% +\S+ +\S+% +(\w+)",
            self.pprof("-top", "-unit=B", "-nodefraction=0", *arguments),
            re.M,
        )
        return {name: int(figure) for figure, name in rows if figure != "0"}


class ProfileTest(InFolder):
    def assert_near(self, estimate, exact):
        self.assertAlmostEqual(estimate / exact, 1, delta=0.25)

    def serve(self, *arguments):
        """At a quarter of the default gap, 25% is 4 deviations of the least figure tested here."""
        settings = {"MCXT_PROFILE": "end.pprof", "MCXT_PROFILE_RATE": "128 KB"}
        self.assertEqual(self.start(SERVICE, str(REQUESTS), *arguments, **settings).stderr, b"")

    def test_a_leak_is_named_at_the_default_rate(self):
        # One run's deviation is 9%, so the median of five is judged.
        estimates = []
        for _ in range(5):
            self.start(SERVICE, str(REQUESTS), "leak", MCXT_PROFILE="heap.pprof")
            flat = self.flat("heap.pprof")
            self.assertEqual(next(iter(flat)), "issue_token")
            estimates.append(flat["issue_token"])
        self.assert_near(sorted(estimates)[2], LEAK)

    def test_with_no_leak_only_the_catalog_is_in_use(self):
        self.serve()
        self.assertEqual(list(self.flat("end.pprof")), ["load_catalog"])

    def test_the_four_types_and_the_label(self):
        self.serve("leak")
        for index, function, exact in (
            ("inuse_space", "issue_token", LEAK),
            ("inuse_objects", "issue_token", LEAK / 640),
            ("alloc_space", "parse_request", 296 * REQUESTS),
            ("alloc_objects", "fetch_row", REQUESTS),
        ):
            self.assert_near(self.flat(f"-sample_index={index}", "end.pprof")[function], exact)
        self.assertEqual(list(self.flat("-tagfocus=context=/cat", "end.pprof")), ["load_catalog"])

    def test_two_profiles_can_be_diffed(self):
        self.serve("leak", "half.pprof")
        flat = self.flat("-base", "half.pprof", "end.pprof")
        self.assertEqual(list(flat), ["issue_token"])
        self.assert_near(flat["issue_token"], LEAK / 2)

    def test_a_subtree_with_stacks_through_libc_and_build_ids(self):
        profile = self.start(PLANTED, "subtree", MCXT_PROFILE_RATE="1").stdout
        self.assertIn(b"TopMemoryContext/query/row", gzip.decompress(profile))
        (self.folder / "row.pprof").write_bytes(profile)
        self.assertEqual(self.flat("row.pprof"), {"make_chunk": 1000})
        frames = r"(?s)make_chunk\s+allocate_in_comparison\s.*qsort.*sort_something.*main"
        self.assertRegex(self.pprof("-traces", "row.pprof"), frames)
        notes = subprocess.check_output(["readelf", "-n", PLANTED], text=True)
        build_id = re.search(r"Build ID: (\w+)", notes)[1]
        raw = self.pprof("-raw", "row.pprof")
        self.assertRegex(raw, rf"\n1: \S+ {re.escape(os.path.realpath(PLANTED))} {build_id}")
        self.assertRegex(raw, r"libc\.so\S* [0-9a-f]{40}")

    def test_the_file_at_exit(self):
        def files():
            return [path.name for path in self.folder.glob("*.pprof")]

        self.start(PLANTED, "child_exits", MCXT_PROFILE="parents.pprof")
        self.assertEqual(files(), [])
        said = self.start(PLANTED, "child_exits", MCXT_PROFILE="%p.pprof").stdout.decode()
        self.assertEqual(files(), [re.match(r"child (\d+)", said)[1] + ".pprof"])
        self.start(PLANTED, "daemon", MCXT_PROFILE="here.pprof")
        self.assertIn("here.pprof", files())
        result = self.start(PLANTED, "daemon", MCXT_PROFILE="no/such.pprof")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr.decode(), "could not write the heap profile to .*No such")

    def test_no_profile_without_sampling(self):
        self.assertIn(b"sampling has never been on", self.start(PLANTED, "subtree").stderr)


class GuardTest(InFolder):
    def test_a_rare_stale_read_is_caught(self):
        # It takes 5 million requests on average, so one run in 22,000 needs more than 50.
        result = self.start(SERVICE, "50000000", "stale", MCXT_GUARD="5000")
        self.assertEqual(result.returncode, -signal.SIGSEGV)
        report = r"(?s)use after reset.* of 48 bytes.*log_slow_request.*serve.*fetch_row"
        self.assertRegex(result.stderr.decode(), report)

    def test_its_twin_runs_clean(self):
        result = self.start(SERVICE, "50000000", MCXT_GUARD="5000")
        self.assertEqual((result.returncode, result.stderr), (0, b""))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    unittest.main(argv=sys.argv[:1])
