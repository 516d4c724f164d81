"""What //:install and //:dist share. Paths are relative to the runfiles, where both start."""

import argparse
import os
import re
from pathlib import Path

import amalgamate

BUILT = Path("ci/package")


def version() -> str:
    """Returns the version that the header declares."""
    header = (BUILT / "mcxt.h").read_text("utf-8")
    return str(re.findall(r'^#define MCXT_VERSION "(.+)"$', header, re.MULTILINE)[0])


def headers() -> dict[str, bytes]:
    """Returns the public headers, by name."""
    paths = Path(amalgamate.HEADER_FOLDER).rglob("*")
    joiner = amalgamate.Joiner(str(path) for path in paths if path.is_file())
    return {name: text.encode() for name, text in joiner.headers().items()}


def user_path(argument: str) -> Path:
    """Makes a command-line path absolute, starting from where the user ran Bazel."""
    if not argument:
        raise argparse.ArgumentTypeError("the path is empty")
    start = os.environ.get("BUILD_WORKING_DIRECTORY", os.getcwd())
    return Path(os.path.abspath(os.path.join(start, os.path.expanduser(argument))))
