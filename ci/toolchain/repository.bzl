"""Finds the host's compilers, and makes a repository with a toolchain for each build."""

load("//ci:builds.bzl", "COMPILERS")

# The script is an input of every compile, so a new compiler version rebuilds everything.
_WRAPPER = """#!/bin/sh
# {version}
{env} exec '{path}' "$@"
"""

# A missing compiler fails only the builds that use it.
_MISSING = """#!/bin/sh
echo "{program} is not installed: use ci/bazelw, or install Debian's {package}" >&2
exit 1
"""

_BUILD = """load("@//ci/toolchain:toolchains.bzl", "declare_toolchains")

declare_toolchains()
"""

def _script(ctx, program, package, env):
    path = ctx.which(program)
    if not path:
        return _MISSING.format(program = program, package = package)
    return _WRAPPER.format(
        version = ctx.execute([path, "--version"], environment = env).stdout.split("\n")[0],
        env = " ".join(["=".join(pair) for pair in env.items()]),
        path = path,
    )

def _host_toolchains_impl(ctx):
    for name, compiler in COMPILERS.items():
        ctx.file(name + ".sh", _script(ctx, compiler.program, compiler.package, compiler.env))
    ctx.file("ar.sh", _script(ctx, "ar", "binutils", {}))
    ctx.file("BUILD", _BUILD, executable = False)

host_toolchains = repository_rule(
    implementation = _host_toolchains_impl,
    # ci/bazelw changes the stamp whenever a package has been installed.
    environ = ["MCXT_PACKAGES_STAMP", "PATH"],
    local = True,
)
