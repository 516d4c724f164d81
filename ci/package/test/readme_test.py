#!/usr/bin/env python3
"""Compiles and runs the README's program."""

import re
import unittest
from pathlib import Path

from support import STRICT, build, compilers, launcher, library, new_folder, pkg_config, run


class Readme(unittest.TestCase):
    def test_the_first_program_runs(self):
        readme = Path("README.md").read_text()
        block = re.search(r"^```c\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
        self.assertTrue(block, "README.md has no block of C")
        source = new_folder() / "readme.c"
        source.write_text(block[1])
        for variant in "release", "asan":
            with self.subTest(variant=variant):
                flags = pkg_config("--cflags", "--libs", library(variant))
                program = build(*compilers(variant)[0], *STRICT, source, *flags)
                self.assertNotEqual(run(*launcher(variant), program), "")


if __name__ == "__main__":
    unittest.main()
