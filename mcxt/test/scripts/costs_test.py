#!/usr/bin/env python3
"""Ten times the work takes about ten times the instructions, in each run of costs.c."""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections import defaultdict
from pathlib import Path

PROGRAM = sys.argv[1]
# A search of a tree adds a logarithm. Quadratic work would come to 100.
MOST = 16


def instructions():
    """The counts of each work, for its smaller and its larger amount."""
    if not shutil.which("valgrind"):
        sys.exit("valgrind is not installed: run this test through ci/bazelw")
    counts = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        command = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={folder}/out"]
        subprocess.run([*command, PROGRAM], check=True)
        for dump in Path(folder).glob("out.*"):
            text = dump.read_text()
            name, amount = re.search(r"Client Request: (\S+) (\d+)", text).groups()
            counts[name][int(amount)] = int(re.search(r"^totals: (\d+)", text, re.M).group(1))
    return {name: sorted(by_amount.items()) for name, by_amount in counts.items()}


class CostsTest(unittest.TestCase):
    def test_each_cost_is_linear(self):
        works = instructions()
        self.assertGreater(len(works), 80)
        for name, ((few, few_cost), (many, many_cost)) in sorted(works.items()):
            print(f"{name}: {many_cost / few_cost:.1f}")
            with self.subTest(name):
                self.assertEqual(many, 10 * few)
                self.assertGreater(few_cost, 10 * few)
                self.assertLess(many_cost / few_cost, MOST)


unittest.main(argv=sys.argv[:1])
