"""Turns each entry of BUILDS into a C toolchain, chosen by --//ci/toolchain:build.

Warning and sanitizer flags live here and not in BUILD files, so they never reach a project that
depends on mcxt.
"""

load(
    "@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl",
    "feature",
    "flag_group",
    "flag_set",
    "tool_path",
    "with_feature_set",
)
load("@rules_cc//cc:defs.bzl", "cc_toolchain")
load("//ci:builds.bzl", "BUILDS", "COMPILERS")
load("//ci/variant:variants.bzl", "VARIANTS")

_C = ["c-compile"]
_CXX = ["c++-compile"]
_LINK = ["c++-link-executable", "c++-link-dynamic-library", "c++-link-nodeps-dynamic-library"]
_COPTS = ["-O2", "-g", "-Wall", "-Wextra", "-Werror"]
_UNUSED_TOOLS = ["cpp", "gcov", "ld", "nm", "objcopy", "objdump", "strip"]

def _flags(actions, flags, **kwargs):
    if not flags:
        return []
    return [flag_set(actions = actions, flag_groups = [flag_group(flags = flags)], **kwargs)]

def _config_impl(ctx):
    build = BUILDS[ctx.attr.build]
    compiler = COMPILERS[build.compiler]
    compile_flags = (
        _flags(_C, ["-std=c11"]) +
        _flags(_CXX, ["-std=c++17"]) +
        _flags(_C + _CXX, _COPTS + VARIANTS[build.variant].copts + build.copts) +
        _flags(_C + _CXX, ["-O0"], with_features = [with_feature_set(["dbg"])])
    )
    link_flags = _flags(_LINK, compiler.linkopts + build.linkopts + compiler.libs)

    # buildifier: disable=native-cc-common
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.attr.build,
        compiler = build.compiler,
        host_system_name = "local",
        target_system_name = "local",
        target_cpu = "local",
        target_libc = "local",
        abi_version = "local",
        abi_libc_version = "local",
        # Bazel tracks no header under these, so they must not cover its own copy of the checkout.
        cxx_builtin_include_directories = ctx.attr.system_includes,
        tool_paths = [
            tool_path(name = "gcc", path = build.compiler + ".sh"),
            tool_path(name = "ar", path = "ar.sh"),
        ] + [tool_path(name = tool, path = "/usr/bin/" + tool) for tool in _UNUSED_TOOLS],
        features = [
            feature(name = "dbg"),
            feature(name = "supports_pic", enabled = True),
            feature(name = "default_compile_flags", enabled = True, flag_sets = compile_flags),
            feature(name = "default_link_flags", enabled = True, flag_sets = link_flags),
        ],
    )

_config = rule(
    implementation = _config_impl,
    attrs = {"build": attr.string(), "system_includes": attr.string_list()},
    provides = [CcToolchainConfigInfo],
)

# buildifier: disable=unnamed-macro
def declare_toolchains(system_includes):
    """Declares the toolchains, in the repository that holds the compilers' wrapper scripts.

    Args:
      system_includes: the folders that hold the host's headers.
    """
    native.exports_files([name + ".sh" for name in COMPILERS.keys() + ["ar"]])
    native.filegroup(name = "nothing")
    for name in COMPILERS:
        native.filegroup(name = name + "_files", srcs = [name + ".sh", "ar.sh"])
    for name, build in BUILDS.items():
        files = build.compiler + "_files"
        _config(name = name + "_config", build = name, system_includes = system_includes)
        cc_toolchain(
            name = name + "_cc",
            toolchain_config = name + "_config",
            all_files = files,
            ar_files = files,
            compiler_files = files,
            linker_files = files,
            dwp_files = "nothing",
            objcopy_files = "nothing",
            strip_files = "nothing",
        )
        native.toolchain(
            name = name,
            target_settings = ["@//ci/toolchain:" + name],
            toolchain = name + "_cc",
            toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
        )
