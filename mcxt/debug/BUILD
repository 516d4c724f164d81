load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "debug",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//fuzz:__pkg__",
        "//mcxt/watchers:__pkg__",
    ],
    deps = [
        "//mcxt/blocks",
        "//mcxt/tree",
    ],
)
