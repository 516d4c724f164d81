load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "inspect",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//mcxt:__pkg__"],
    deps = ["//mcxt/entry"],
)
