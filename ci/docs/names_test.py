#!/usr/bin/env python3
"""The docs name every public function, and no function that does not exist."""

import re
import unittest
from pathlib import Path

HEADER = Path("ci/package/mcxt.h").read_text()
PUBLIC = HEADER[: re.search(r"/\*[*\s]*Private\b", HEADER).start()]
PAGES = {path.name: path.read_text() for path in Path("docs").glob("*.md")}
# It names what PostgreSQL has and mcxt lacks.
COMPARISON = "postgresql.md"


def words(text):
    return set(re.findall(r"\w+", text))


class Names(unittest.TestCase):
    def test_every_public_function_is_named(self):
        functions = set(re.findall(r"^MCXT_(?:API|INLINE) [^(;]*?(\w+)\(", PUBLIC, re.M))
        self.assertIn("pfree", functions)
        named = words(" ".join(PAGES.values()))
        # The inline functions are exported with a prefix, by a rule that is stated once.
        missing = {name for name in functions if not {name, name.removeprefix("mcxt_")} & named}
        self.assertEqual(missing, set())

    def test_every_function_that_is_named_exists(self):
        for name, text in PAGES.items():
            used = set(re.findall(r"`((?:MemoryContext|MemoryCursor|GetMemoryChunk)\w+)", text))
            with self.subTest(page=name):
                self.assertEqual(used - words(HEADER) if name != COMPARISON else set(), set())


if __name__ == "__main__":
    unittest.main()
