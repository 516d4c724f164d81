"""Rules that gather the library's sources and compile the libraries that get installed."""

load("//ci/variant:variants.bzl", "VARIANTS")

_SourcesInfo = provider("The source files of a library and all it depends on.", fields = ["files"])

def _sources_aspect_impl(_target, ctx):
    own = []
    for name in ["srcs", "textual_hdrs", "hdrs"]:
        own += [file for file in getattr(ctx.rule.files, name, []) if file.is_source]
    below = [dep[_SourcesInfo].files for dep in getattr(ctx.rule.attr, "deps", [])]
    return [_SourcesInfo(files = depset(own, transitive = below, order = "postorder"))]

_sources_aspect = aspect(implementation = _sources_aspect_impl, attr_aspects = ["deps"])

def _library_sources_impl(ctx):
    files = ctx.attr.library[_SourcesInfo].files

    # Bazel 4 gives a test only the runfiles of its data.
    return [DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files))]

library_sources = rule(
    doc = "The sources and headers of a C library and its dependencies, lowest layer first.",
    implementation = _library_sources_impl,
    attrs = {"library": attr.label(aspects = [_sources_aspect], mandatory = True)},
)

# MCXT_VERSION_MAJOR. A test checks that the two agree.
_ABI_VERSION = 0

_COPTS = [
    "-O2",
    "-g",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-semantic-interposition",
    # Lets a static link drop what a program does not use.
    "-ffunction-sections",
]

# A thread's exit runs the library's code, so dlclose must leave it mapped. It must use its own
# current context, even in a program that exports another copy's.
_LINKOPTS = ["-shared", "-pthread", "-Wl,-z,nodelete", "-Wl,-Bsymbolic"]

_COMMAND = """
set -e
object=$(RULEDIR)/{library}.o
compile() {{
    $(location {cc}) {copts} -ffile-prefix-map=$$PWD=. -ffile-prefix-map=$(RULEDIR)/= \\
        -D$$1 -c $(location mcxt.c) -o $$object
}}
compile MCXT_STATIC_LIBRARY
$(location {ar}) rcsD $(location lib{library}.a) $$object
compile MCXT_SHARED_LIBRARY
$(location {cc}) {linkopts} -Wl,-soname,lib{library}.so.{abi} $$object -o $(location lib{library}.so)
rm $$object
"""

def _library_name(variant):
    return "mcxt" if variant == "release" else "mcxt-" + variant

def _user_flags(variant):
    return ["-D" + define for define in variant.defines] + variant.copts

def installed_libraries(name):
    """Compiles mcxt.c into a static and a shared library for each variant.

    The compiler is run directly, so that no flag given to Bazel, and no -Werror, changes what gets
    installed.

    Args:
      name: a filegroup of the libraries and of variants.json, which describes them.
    """
    ar = "@mcxt_toolchains//:ar.sh"
    for variant_name, variant in VARIANTS.items():
        library = _library_name(variant_name)
        cc = "@mcxt_toolchains//:{}.sh".format("clang" if variant_name == "msan" else "gcc")
        native.genrule(
            name = name + "_" + variant_name,
            srcs = ["mcxt.c", "mcxt.h", cc, ar],
            outs = ["lib{}.a".format(library), "lib{}.so".format(library)],
            cmd = _COMMAND.format(
                abi = _ABI_VERSION,
                ar = ar,
                cc = cc,
                copts = " ".join(_COPTS + _user_flags(variant) + variant.library_copts),
                library = library,
                linkopts = " ".join(_LINKOPTS),
            ),
        )
    description = [
        {"name": variant_name, "library": _library_name(variant_name), "flags": _user_flags(variant)}
        for variant_name, variant in VARIANTS.items()
    ]
    native.genrule(
        name = name + "_description",
        outs = ["variants.json"],
        cmd = "echo '{}' > $@".format(json.encode(description)),
    )
    native.filegroup(
        name = name,
        srcs = ["variants.json"] + [name + "_" + variant_name for variant_name in VARIANTS],
    )
