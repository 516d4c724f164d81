"""Renames a built-in, so that defs.bzl can export it under its own name."""

# buildifier: disable=native-cc-info
BuiltinCcInfo = CcInfo
