load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "debug",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//fuzz:__pkg__",
        "//mcxt/blocks:__pkg__",
        "//mcxt/inspect:__pkg__",
        "//mcxt/shmem:__pkg__",
    ],
    deps = [
        "//mcxt/errors",
        "//mcxt/source",
    ],
)
