"""Local stand-ins for the repositories that Bazel would download for its own use."""

_STUBS = ["bazel_skylib", "remote_coverage_tools", "rules_cc", "rules_java", "rules_python"]

# buildifier: disable=unnamed-macro
def stub_repositories():
    """Declares each folder of ci/stubs as a repository, so that the build needs no network."""
    for name in _STUBS:
        native.local_repository(name = name, path = "ci/stubs/" + name)
