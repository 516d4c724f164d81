load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "watchers",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//mcxt/entry:__pkg__"],
    deps = [
        "//mcxt/debug",
        "//mcxt/kinds",
        "//mcxt/sampling",
        "//mcxt/tree",
    ],
)
