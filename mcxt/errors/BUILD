load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "errors",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//mcxt/shmem:__pkg__",
        "//mcxt/source:__pkg__",
    ],
    deps = ["//mcxt/layout"],
)
