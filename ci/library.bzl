"""Macros for the library itself. Other projects load this file, so it adds no warning flags."""

load("@rules_cc//cc:defs.bzl", "cc_library")
load("//ci/variant:variants.bzl", "VARIANTS", "library_variant", "select_by_variant")

def _defines(variant):
    return variant.defines

def _copts(variant):
    return variant.copts + variant.library_copts

def mcxt_layer(name, copts = [], **kwargs):
    """One layer of the library, compiled for the variant being built.

    Args:
      name: the target's name.
      copts: more compiler flags.
      **kwargs: as for cc_library.
    """
    cc_library(
        name = name,
        copts = ["-fvisibility=hidden"] + select_by_variant(_copts) + copts,
        defines = select_by_variant(_defines),
        local_defines = ["_GNU_SOURCE", "MCXT_STATIC_LIBRARY"],
        linkopts = ["-pthread"],
        linkstatic = True,
        # A shared library needs every object, used or not.
        alwayslink = True,
        **kwargs
    )

# buildifier: disable=unnamed-macro
def mcxt_variants(library):
    """Declares the public targets :checking, :valgrind, :asan and :msan.

    Args:
      library: the target, in this package, that they are variants of.
    """
    for variant in VARIANTS:
        if variant != "release":
            library_variant(
                name = variant,
                library = library,
                variant = variant,
                # Only a toolchain with the right sanitizer can build some of them.
                tags = ["manual"],
                visibility = ["//visibility:public"],
            )
