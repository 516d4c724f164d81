#!/usr/bin/env python3
"""Builds another Bazel project, which takes this checkout through git_repository."""

import shutil
import sys
import unittest
from pathlib import Path

from support import CONSUMER, check_consumer, commit_checkout, new_folder, run

BAZEL = Path(sys.argv.pop(1)).absolute()

WORKSPACE = """load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(name = "mcxt", remote = "file://{remote}", commit = "{commit}")
"""

# A real project downloads these.
STUB = 'local_repository(name = "{0.name}", path = "{0}")\n'

# warning.c shows that none of our warning flags reach the project.
BUILD = """
[
    cc_binary(
        name = name,
        srcs = ["consumer.c", "warning.c"],
        copts = flags,
        linkopts = flags,
        deps = [library],
    )
    for name, library, flags in [
        ("release", "@mcxt//mcxt", []),
        ("checking", "@mcxt//mcxt:checking", []),
        ("asan", "@mcxt//mcxt:asan", ["-fsanitize=address"]),
    ]
]
"""


class BazelProject(unittest.TestCase):
    def test_git_repository(self):
        remote, commit = commit_checkout()
        project = new_folder()
        stubs = "".join(STUB.format(stub) for stub in (remote / "ci/stubs").iterdir())
        (project / "WORKSPACE").write_text(WORKSPACE.format(remote=remote, commit=commit) + stubs)
        (project / "BUILD").write_text(BUILD)
        (project / ".bazelrc").write_text("always --noenable_bzlmod\n")
        (project / "warning.c").write_text("#warning this must not be an error\n")
        shutil.copy(remote / ".bazelversion", project)
        shutil.copy(CONSUMER, project)

        startup = ["--batch", "--nohome_rc", f"--output_base={new_folder()}"]
        startup.append("--host_jvm_args=-XX:TieredStopAtLevel=1")
        run(BAZEL, *startup, "build", "--spawn_strategy=local", "//:all", cwd=project)
        for variant in "release", "checking", "asan":
            with self.subTest(variant=variant):
                check_consumer(project / "bazel-bin" / variant, variant)


if __name__ == "__main__":
    unittest.main()
