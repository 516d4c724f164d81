#!/usr/bin/env python3
"""Runs mcxt's benchmark. docs/performance.md describes it."""

import sys

from driver.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
