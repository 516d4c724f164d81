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

declare_toolchains({system_includes})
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

def _search_path(ctx, program, env):
    """The folders in which a compiler looks for headers, which it lists one to a line."""
    path = ctx.which(program)
    if not path:
        return []
    listing = ctx.execute([path, "-E", "-v", "-xc", "/dev/null"], environment = env).stderr
    lines = listing.partition("#include <...>")[2].split("\n")
    return [str(ctx.path(line.strip())) for line in lines if line.startswith(" /")]

def _host_toolchains_impl(ctx):
    # These two also hold C++'s headers and the sanitizers' lists.
    system_includes = ["/usr/include", "/usr/lib"]
    for name, compiler in COMPILERS.items():
        ctx.file(name + ".sh", _script(ctx, compiler.program, compiler.package, compiler.env))
        system_includes += _search_path(ctx, compiler.program, compiler.env)
    for folder in system_includes:
        if str(ctx.path(".")).startswith(folder.rstrip("/") + "/"):
            fail("Bazel's output base is under {}, where it would miss changes to headers".format(folder))
    ctx.file("ar.sh", _script(ctx, "ar", "binutils", {}))
    ctx.file("BUILD", _BUILD.format(system_includes = depset(system_includes).to_list()), executable = False)

host_toolchains = repository_rule(
    implementation = _host_toolchains_impl,
    # ci/bazelw changes the stamp whenever a package has been installed.
    environ = ["MCXT_PACKAGES_STAMP", "PATH"],
    local = True,
)
