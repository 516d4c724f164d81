#!/usr/bin/env -S python3 -B
"""Each target replays its corpus and then fuzzes briefly, with a fixed seed, under one engine."""

import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, "fuzz/tools")
import corpus
import engines

ENGINE = sys.argv.pop(1)
# AFL++ runs each seed several times before it starts.
RUNS_PER_SEED = {"libfuzzer": 1, "afl": 6}[ENGINE]
NEW_RUNS = 500


class EngineTest(unittest.TestCase):
    def fuzz(self, fuzzer, scratch):
        inputs = corpus.committed(corpus.target_of(fuzzer))
        if ENGINE == "afl":
            inputs = inputs[::8]
        runs = RUNS_PER_SEED * len(inputs) + NEW_RUNS
        fuzzing = engines.ENGINES[ENGINE](
            engines.bazel_binary(fuzzer, ENGINE),
            corpus.unpack(inputs, scratch / "seeds"),
            scratch / "run",
            seed=1,
            runs=runs,
        )
        status = fuzzing.process.wait()
        output = fuzzing.output()[-6000:]
        self.assertEqual([data.hex() for data in fuzzing.findings()], [], output)
        self.assertEqual(status, 0, output)
        self.assertGreaterEqual(fuzzing.progress().executions, runs, output)
        self.assertGreater(fuzzing.progress().edges, 1000, output)
        if ENGINE == "afl":
            self.assertIn("Persistent mode binary detected", fuzzing.output())

    def test_each_fuzzer(self):
        for fuzzer in corpus.FUZZERS:
            with self.subTest(fuzzer), tempfile.TemporaryDirectory() as scratch:
                self.fuzz(fuzzer, Path(scratch))


unittest.main()
