load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "shmem",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//mcxt:__pkg__",
        "//mcxt/hosts:__pkg__",
    ],
    deps = [
        "//mcxt/base",
        "//mcxt/errors",
        "//mcxt/os/shared",
    ],
)
