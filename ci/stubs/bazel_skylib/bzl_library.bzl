"""Stand-in for Skylib: Bazel's own packages load this rule, but nothing builds it."""

def bzl_library(**_kwargs):
    pass
