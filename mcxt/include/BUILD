load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "include",
    hdrs = glob(
        [
            "mcxt/**/*.h",
            "mcxt/*.hpp",
        ],
        allow_empty = True,
    ),
    includes = ["."],
    visibility = ["//mcxt:__subpackages__"],
)
