#!/usr/bin/env python3
"""The installed header is the reference that people open: the public API, then the private."""

import re
import unittest

from support import installed

ORDER_OF_USE = [
    "palloc",
    "pfree",
    "pstrdup",
    "AllocSetContextCreate",
    "MemoryContextSwitchTo",
    "MemoryContextReset",
    "PG_TRY",
    "MemoryContextSetLimit",
    "MemoryCursorOpen",
    "MemoryContextStats",
    "ShmemCreate",
]

HEADER = (installed() / "include/mcxt/mcxt.h").read_text()


def code_of(text):
    """The text with its comments blanked, and every line where it was."""
    return re.sub(r"/\*.*?\*/", lambda found: "\n" * found[0].count("\n"), text, flags=re.S)


def declared(text):
    """The line of each function's or function-like macro's first declaration."""
    lines = {}
    for number, line in enumerate(code_of(text).splitlines(), 1):
        if found := re.match(r"(?:MCXT_(?:API|INLINE)\b[^(]*?|#define )(\w+)\(", line):
            lines.setdefault(found[1], number)
    return lines


class Header(unittest.TestCase):
    def setUp(self):
        self.public = HEADER[: re.search(r"/\*[*\s]*Private\b", HEADER).start()]

    def test_palloc_comes_near_the_top(self):
        self.assertLess(declared(HEADER)["palloc"], 130)

    def test_the_api_is_in_the_order_of_use(self):
        self.assertEqual(sorted(ORDER_OF_USE, key=declared(HEADER).__getitem__), ORDER_OF_USE)

    def test_every_public_name_comes_before_anything_private(self):
        late = declared(HEADER).keys() - declared(self.public).keys()
        self.assertIn("mcxt_fast_alloc", late)
        self.assertEqual({name for name in late if not name.lower().startswith("mcxt_")}, set())

    def test_no_function_has_its_body_in_the_public_part(self):
        bodies = re.findall(r"^MCXT_INLINE [^;{]*\{", code_of(self.public), re.M)
        self.assertEqual(bodies, [], "declare these there, and define them in api/inline.h")


if __name__ == "__main__":
    unittest.main()
