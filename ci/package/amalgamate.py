#!/usr/bin/env python3
"""Joins the library into mcxt.h and mcxt.c. Usage: amalgamate.py OUTPUT_FOLDER FILE..."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

PUBLIC_FOLDER = "mcxt/include"
HEADER_FOLDER = "mcxt/include/mcxt"
GNU_SOURCE = Path(__file__).with_name("gnu_source.h")

BANNER = "/* Generated from mcxt's sources by ci/package/amalgamate.py. Edit those, not this. */\n"
SOURCE_START = """/*
 * Compile this file with any C11 compiler, and link with -pthread. For a debug variant, define one
 * of MEMORY_CONTEXT_CHECKING, MCXT_VALGRIND, MCXT_ASAN and MCXT_MSAN.
 */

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
RENAME = re.compile(r"^#define (\w+) mcxt_\1\n", re.MULTILINE)


def place_renames(header: str) -> str:
    """Moves each `#define NAME mcxt_NAME` to NAME's declaration, so the API opens the header."""
    for rename in RENAME.finditer(header):
        declaration = re.compile(rf"^(?=MCXT_API [^(;]*\b{rename[1]}\()", re.MULTILINE)
        if len(declaration.findall(header)) == 1:
            header = declaration.sub(rename[0], header.replace(rename[0], "", 1))
    return header


class Joiner:
    """Replaces each include of one of the library's own files with that file's text."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.files = {path: Path(path).read_text("utf-8") for path in paths}
        self.public_headers = [
            path for path in self.files if os.path.dirname(path) == HEADER_FOLDER
        ]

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
            elif included in self.public_headers and path.startswith(HEADER_FOLDER):
                # These are shipped side by side, in a folder that may have any name.
                parts.append(f'#include "{os.path.basename(included)}"\n')
            else:
                # What an #if may leave out has to be repeated for the next file that needs it.
                parts.append(self.expand(included, set(present) if conditional else present))
        return "".join(parts)

    def headers(self) -> dict[str, str]:
        """Returns each header at the top of the public folder, by name, joined with its parts."""
        return {
            os.path.basename(path): BANNER + place_renames(self.expand(path, set()))
            for path in self.public_headers
        }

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
    joiner = Joiner(paths)
    present: set[str] = set()
    header = place_renames(joiner.expand(f"{HEADER_FOLDER}/mcxt.h", present))
    source = joiner.source([path for path in paths if path.endswith(".c")], present)
    Path(output, "mcxt.h").write_text(BANNER + header, "utf-8")
    start = BANNER + SOURCE_START + GNU_SOURCE.read_text("utf-8") + '\n#include "mcxt.h"\n'
    Path(output, "mcxt.c").write_text(start + source, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
