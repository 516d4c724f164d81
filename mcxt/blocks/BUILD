load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "blocks",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//mcxt/debug:__pkg__",
        "//mcxt/kinds:__pkg__",
        "//mcxt/sampling:__pkg__",
        "//mcxt/tree:__pkg__",
    ],
    deps = ["//mcxt/source"],
)
