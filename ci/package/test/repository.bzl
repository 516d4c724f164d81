"""Records how Bazel was started, for the test that starts a second one."""

_SCRIPT = """#!/usr/bin/env bash
export {environment}
exec {command} "$@"
"""

_INHERITED = ["HOME", "JAVA_HOME", "PATH", "USE_BAZEL_VERSION"]

def _host_bazel_impl(ctx):
    env = ctx.os.environ
    ctx.file("bazel", _SCRIPT.format(
        environment = " ".join([
            "{}='{}'".format(name, env[name].replace("'", "'\\''"))
            for name in _INHERITED
            if name in env
        ]),
        command = env.get("MCXT_BAZEL_COMMAND", "bazel"),
    ))
    ctx.file("BUILD", 'exports_files(["bazel"])\n', executable = False)

host_bazel = repository_rule(
    implementation = _host_bazel_impl,
    environ = _INHERITED + ["MCXT_BAZEL_COMMAND"],
    local = True,
)
