load("//ci:library.bzl", "mcxt_layer")

mcxt_layer(
    name = "hosts",
    srcs = glob(["*.c"]),
    visibility = ["//mcxt:__pkg__"],
    deps = [
        "//mcxt/entry",
        "//mcxt/shmem",
    ],
)
