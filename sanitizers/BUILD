load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "sanitizers",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//mcxt/source:__pkg__",
    ],
    deps = [
        "//mcxt/layout",
    ],
)
