#!/usr/bin/env python3
"""Runs the gdb script on a program under qemu, whose byte order may not be this machine's.

Usage: emulated_gdb_test.py SCRIPT SUBJECT EMULATOR...
gdb can't find thread-local variables there, so each command is told which tree to look in.
"""

import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[2] / "mcxt/test/debugger"))
from gdb_test import POINTERS, SUBJECT, run_gdb  # noqa: E402

TREE = "mcxt tree query->parent"


def explain(expression):
    return f"mcxt explain {expression}" + ("" if " in " in expression else " in query->parent")


# That one is in another thread's tree, which has no name here.
ROWS = [row for row in POINTERS if row[0] != "in_thread"]


class EmulatedGdbTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with tempfile.TemporaryDirectory() as folder:
            socket, own = Path(folder, "socket"), Path(folder, "own")
            with own.open("w") as output:
                emulator = subprocess.Popen([*sys.argv[3:], "-g", socket, SUBJECT], stdout=output)
            try:
                while not socket.exists():
                    assert emulator.poll() is None, "the emulator did not start"
                    time.sleep(0.05)
                start = [f"target remote {socket}", "break stop_here", "continue"]
                commands = [*start, TREE, *(explain(row[0]) for row in ROWS)]
                cls.answers = run_gdb([SUBJECT], commands, "gdb-multiarch")
            finally:
                emulator.kill()
                emulator.wait()
            assert "stop_here" in cls.answers["continue"], cls.answers
            cls.variant, cls.statistics = own.read_text().split("\n", 1)

    def test_tree_equals_the_programs_own_statistics(self):
        self.assertEqual(re.sub(r" \[.*\]\n", "\n", self.answers[TREE]), self.statistics)

    def test_pointers(self):
        for expression, in_release, in_debug, _ in ROWS:
            with self.subTest(expression):
                what = in_release if self.variant == "release" else in_debug or in_release
                self.assertIn(what, self.answers[explain(expression)].splitlines()[0])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
