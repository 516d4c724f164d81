#!/usr/bin/env python3
"""Runs the demo, whose path is the argument, on files as people save them."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

DEMO = Path(sys.argv.pop(1)).absolute()
SAMPLE = '{"name": "Zoë", "sizes": [1, 2.5, null]}'


class DemoTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def demo(self, *arguments, stdin=""):
        return subprocess.run(
            [DEMO, *arguments],
            env={**os.environ, "BUILD_WORKING_DIRECTORY": str(self.folder)},
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            check=False,
        )

    def demo_on(self, content):
        (self.folder / "my file.json").write_bytes(content)
        return self.demo("my file.json")

    def expect(self, result, status, text):
        self.assertEqual(result.returncode, status, result.stdout)
        self.assertIn(text, result.stdout)

    def test_default_file_shows_the_tree_and_the_times(self):
        result = self.demo()
        self.expect(result, 0, "iso_639-3.json")
        self.assertRegex(result.stdout, r"document in a Bump: \d{7,} total in \d+ blocks")
        self.assertRegex(result.stdout, r"(?s)Grand total: .*malloc.* ms .*AllocSet.*Bump")

    def test_encodings(self):
        for encoding in ["utf-8", "utf-16-le", "utf-16-be"]:
            for mark in ["", "\ufeff"]:
                with self.subTest(encoding=encoding, mark=mark):
                    result = self.demo_on((mark + SAMPLE + "\r\n").encode(encoding))
                    self.expect(result, 0, "6 JSON values")

    def test_any_value_may_stand_alone(self):
        for content in [b"7", b"null", b'"a\\u0000b"', b"[]", b"123456789012345678901234567890"]:
            with self.subTest(content):
                self.expect(self.demo_on(content), 0, "1 JSON value\n")

    def test_standard_input(self):
        self.expect(self.demo("-", stdin=SAMPLE), 0, "6 JSON values")

    def test_bad_files_get_one_line_with_the_cause(self):
        for content, cause in [
            (b"", "the file is empty"),
            (b"\xef\xbb\xbf", "the file is empty"),
            (b" \n", "end of file"),
            (b'{"a": 1,\n "b": }', "line 2, column 7"),
            (b'{"a": [1, 2', "end of file"),
            (b"{}\n{}\n", "one JSON value"),
            (SAMPLE.encode("latin-1"), "save the file as UTF-8"),
            (SAMPLE.encode("utf-16")[:-1], "UTF-16"),
            (b"[" * 100000, "depth"),
            (b"[1e999]", "overflow"),
        ]:
            with self.subTest(content[:20]):
                result = self.demo_on(content)
                self.expect(result, 1, cause)
                self.assertRegex(result.stdout, r"\Ademo: my file.json: .*\n\Z")

    def test_paths_that_are_not_files(self):
        self.expect(self.demo("absent.json"), 1, "absent.json: No such file")
        self.expect(self.demo("."), 1, "Is a directory")

    def test_usage(self):
        self.expect(self.demo("--help"), 0, "Usage")
        self.expect(self.demo("--fast"), 2, "Usage")
        self.expect(self.demo("a.json", "b.json"), 2, "Usage")


if __name__ == "__main__":
    unittest.main()
