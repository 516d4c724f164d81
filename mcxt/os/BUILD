load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "os",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//fuzz:__subpackages__",
        "//mcxt:__subpackages__",
        "//sanitizers:__subpackages__",
    ],
    deps = ["//mcxt/base"],
)
