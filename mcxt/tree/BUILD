load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "tree",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//mcxt/debug:__pkg__",
        "//mcxt/watchers:__pkg__",
    ],
    deps = ["//mcxt/blocks"],
)
