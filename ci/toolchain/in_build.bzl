"""Rules that take a program in one of the builds of ci/builds.bzl."""

load("//ci:builds.bzl", "BUILDS")

_BUILD_FLAG = "//ci/toolchain:build"
_VARIANT_FLAG = "//ci/variant:variant"

def _to_build_impl(_settings, attr):
    return {_BUILD_FLAG: attr.build, _VARIANT_FLAG: BUILDS[attr.build].variant}

# Everything in one build gets the same configuration, and so shares its objects.
_to_build = transition(
    implementation = _to_build_impl,
    inputs = [],
    outputs = [_BUILD_FLAG, _VARIANT_FLAG],
)

_ATTRS = {
    "binary": attr.label(cfg = _to_build, executable = True, mandatory = True),
    "build": attr.string(values = BUILDS.keys(), mandatory = True),
    "_allowlist_function_transition": attr.label(
        default = "@bazel_tools//tools/allowlists/function_transition_allowlist",
    ),
}

def _in_build_impl(ctx):
    binary = ctx.executable.binary
    link = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = link, target_file = binary, is_executable = True)

    # The binary has the same path in every build, so only the link goes into the runfiles.
    runfiles = ctx.attr.binary[0][DefaultInfo].default_runfiles.files.to_list()
    data = [file for file in runfiles if file != binary]
    return [DefaultInfo(executable = link, runfiles = ctx.runfiles(data))]

in_build = rule(
    doc = "A binary compiled in the given build, at the path PACKAGE/NAME.",
    implementation = _in_build_impl,
    attrs = _ATTRS,
    executable = True,
)

_TEST_SCRIPT = """#!/bin/sh
export UBSAN_OPTIONS="${{UBSAN_OPTIONS:-print_stacktrace=1}}"
{exports}
set -- {command} "$@"
if ! command -v "$1" >/dev/null; then
    echo "$1 is not installed: run this test through ci/bazelw" >&2
    exit 1
fi
{fix_layout}
exec "$@"
"""

# Older sanitizer runtimes crash at start-up where the kernel randomises 32 bits of an address.
_FIX_LAYOUT = 'setarch -R true 2>/dev/null && set -- setarch -R "$@"'

def _quote(word):
    return "'" + word.replace("'", "'\\''") + "'"

def _in_build_test_impl(ctx):
    build = BUILDS[ctx.attr.build]
    command = build.launcher + ["./" + ctx.executable.binary.short_path]
    sanitized = any([flag.startswith("-fsanitize=") for flag in build.copts])
    env = dict(ctx.attr.environment, MCXT_BUILD = ctx.attr.build)
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, is_executable = True, content = _TEST_SCRIPT.format(
        exports = "\n".join([
            "export {}={}".format(name, _quote(ctx.expand_location(value, ctx.attr.data)))
            for name, value in env.items()
        ]),
        command = " ".join([_quote(word) for word in command]),
        fix_layout = _FIX_LAYOUT if sanitized else "",
    ))
    runfiles = ctx.runfiles(ctx.files.data)
    for target in ctx.attr.binary + ctx.attr.data:
        runfiles = runfiles.merge(target[DefaultInfo].default_runfiles)
    return [DefaultInfo(executable = script, runfiles = runfiles)]

in_build_test = rule(
    doc = "Runs a binary, compiled in the given build, under that build's launcher.",
    implementation = _in_build_test_impl,
    attrs = dict(
        _ATTRS,
        data = attr.label_list(allow_files = True),
        environment = attr.string_dict(),
    ),
    test = True,
)
