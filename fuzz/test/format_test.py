#!/usr/bin/env -S python3 -B
"""Saved inputs keep their meaning. format.txt holds what records meant when they were written."""

import itertools
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, "fuzz/tools")
import corpus
import engines

# Two chunks, a callback and a segment, for a record to act on. The header counts 35 opcodes.
SETTING = bytes.fromhex("2300 0000000000001800 0000000000002800 0d00000000000000 2100000000000800")
# Statements that only check, or that set the scene for a check.
ROUTINE = ("?", "chunks[", "fill(", "raise_and_catch(", "FlushErrorState(")


def with_setting(records):
    return bytes([max(SETTING[0], max(records[::8]) + 1)]) + SETTING[1:] + records


def traces(target, inputs):
    """The statements of the first run of each input that the decoder accepts."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, str(number)) for number in range(len(inputs))]
        for file, data in zip(files, inputs, strict=True):
            file.write_bytes(data)
        trace = Path(scratch, "trace")
        subprocess.run(
            [
                *engines.launcher(),
                engines.bazel_binary(target, "libfuzzer"),
                "-detect_leaks=0",
                *files,
            ],
            env=os.environ | {"MCXT_FUZZ_TRACE": str(trace)},
            capture_output=True,
            check=True,
        )
        return trace.read_text().split("=run\n")[1:]


def meaning(trace):
    """The last operation's name, and its statements as far as its first call."""
    *_, operation, _ = trace.split("\n/* ")
    name, *lines = operation.splitlines()
    statements = [line for line in lines if not line.startswith(ROUTINE)][:3]
    calls = [number for number, line in enumerate(statements) if line.startswith("ATTEMPT")]
    return " ".join([name.replace(" */", ":"), *statements[: calls[0] + 1 if calls else None]])


class FormatTest(unittest.TestCase):
    def test_records_mean_what_they_did(self):
        lines = Path("fuzz/test/format.txt").read_text().splitlines()
        rows = [line.split(" ", 2) for line in lines if not line.startswith("#")]
        for target, group in itertools.groupby(rows, key=lambda row: row[0]):
            pinned = {record: text for _, record, text in group}
            inputs = [with_setting(bytes.fromhex(records)) for records in pinned]
            for record, trace in zip(pinned, traces(target, inputs), strict=True):
                with self.subTest(record):
                    self.assertEqual(meaning(trace), pinned[record])
        opcodes = {int(record[-16:-14], 16) for _, record, _ in rows}
        self.assertEqual(len(opcodes), len(corpus.opcode_names()), "pin every opcode")

    def test_opcodes_wrap_at_the_inputs_own_count(self):
        [trace] = traces("tree", [bytes.fromhex("0300 0700000000001000")])
        self.assertEqual(meaning(trace), "allocate_many: ATTEMPT(result = palloc (16));")

    def test_an_input_for_more_opcodes_is_not_run(self):
        count = len(corpus.opcode_names())
        self.assertEqual(len(traces("tree", [bytes([count, 0]), bytes([count + 1, 0]), b"\1"])), 1)


if __name__ == "__main__":
    unittest.main()
