load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "valgrind",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//mcxt/source:__pkg__",
    ],
    deps = [
        "//mcxt/layout",
    ],
)

# Other projects load this file, and their Bazel may have no sh_binary.
alias(
    name = "memcheck",
    actual = "//valgrind/tool:memcheck",
    tags = ["manual"],
)
