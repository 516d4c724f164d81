load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "errors",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//mcxt/blocks:__pkg__",
        "//mcxt/debug:__pkg__",
        "//mcxt/entry:__pkg__",
        "//mcxt/inspect:__pkg__",
        "//mcxt/kinds:__pkg__",
        "//mcxt/shmem:__pkg__",
        "//mcxt/source:__pkg__",
        "//mcxt/tree:__pkg__",
    ],
    deps = [
        "//mcxt/base",
    ],
)
