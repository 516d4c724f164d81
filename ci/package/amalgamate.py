#!/usr/bin/env python3
"""Joins the library into mcxt.h and mcxt.c. Usage: amalgamate.py OUTPUT_FOLDER FILE..."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC_FOLDER = "mcxt/include"
PUBLIC_HEADER = "mcxt/include/mcxt/mcxt.h"

BANNER = "/* Generated from mcxt's sources by ci/package/amalgamate.py. Edit those, not this. */\n"
SOURCE_START = """/*
 * Compile this file with any C11 compiler, and link with -pthread. For a debug variant, define one
 * of MEMORY_CONTEXT_CHECKING, MCXT_VALGRIND, MCXT_ASAN and MCXT_MSAN.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif
#include "mcxt.h"
"""
HEADERS_START = """
/* Each variant leaves some inline functions unused, which clang forgives only in a header. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
"""
HEADERS_END = "#pragma GCC diagnostic pop\n"

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^">]+)[">]')
OPENS_CONDITION = re.compile(r"\s*#\s*if")
CLOSES_CONDITION = re.compile(r"\s*#\s*endif")
OWN_MACRO = re.compile(r"\s*#\s*define\s+([A-Za-z]\w*)")
INCLUDE_GUARD = re.compile(r"^#ifndef (\w+)\n#define \1\n", re.MULTILINE)


class Joiner:
    """Replaces each include of one of the library's own files with that file's text."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files

    def resolve(self, includer: str, line: str) -> str:
        """Returns the library's file that a line includes, or an empty string."""
        include = INCLUDE.match(line)
        if not include:
            return ""
        bracket, name = include.groups()
        for folder in (os.path.dirname(includer), "", PUBLIC_FOLDER):
            path = os.path.normpath(os.path.join(folder, name))
            if path in self.files and (bracket == '"' or folder == PUBLIC_FOLDER):
                return path
        if bracket == '"':
            sys.exit(f"{includer} includes {name}, which is not a file of //mcxt")
        return ""

    def lines(self, path: str) -> Iterator[tuple[str, str, bool]]:
        """Yields each line, the file that it includes, and whether an #if surrounds it."""
        text = self.files[path]
        depth = -1 if path.endswith(".h") and INCLUDE_GUARD.search(text) else 0
        for line in text.splitlines(keepends=True):
            depth += bool(OPENS_CONDITION.match(line)) - bool(CLOSES_CONDITION.match(line))
            yield line, self.resolve(path, line), depth > 0

    def expand(self, path: str, present: set[str]) -> str:
        """Returns a file's text, less the files in present, to which it adds."""
        if path in present:
            return ""
        present.add(path)
        parts = [f"\n/* ---- {path} ---- */\n"]
        for line, included, conditional in self.lines(path):
            if not included:
                parts.append(line)
            else:
                # What an #if may leave out has to be repeated for the next file that needs it.
                parts.append(self.expand(included, set(present) if conditional else present))
        return "".join(parts)

    def source(self, paths: list[str], present: set[str]) -> str:
        """Returns the given C files as one."""
        headers, bodies = [], []
        for path in paths:
            for _, included, conditional in self.lines(path):
                if included and not conditional:
                    headers.append(self.expand(included, present))
        for path in paths:
            bodies.append(self.expand(path, present))
            # A file's macros end with it, as they do when it is compiled alone. One under an #if
            # may be a stand-in for a system header's, which must stay.
            for line, _, conditional in self.lines(path):
                if not conditional and (macro := OWN_MACRO.match(line)):
                    bodies.append(f"#undef {macro[1]}\n")
        return "".join([HEADERS_START, *headers, HEADERS_END, *bodies])


def main(output: str, *paths: str) -> None:
    joiner = Joiner({path: Path(path).read_text("utf-8") for path in paths})
    present: set[str] = set()
    header = joiner.expand(PUBLIC_HEADER, present)
    source = joiner.source([path for path in paths if path.endswith(".c")], present)
    Path(output, "mcxt.h").write_text(BANNER + header, "utf-8")
    Path(output, "mcxt.c").write_text(BANNER + SOURCE_START + source, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
