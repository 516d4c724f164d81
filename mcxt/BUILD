load("//ci:library.bzl", "mcxt_layer", "mcxt_variants")

mcxt_layer(
    name = "mcxt",
    visibility = ["//visibility:public"],
    deps = [
        "//mcxt/entry",
        "//mcxt/hosts",
        "//mcxt/include",
        "//mcxt/inspect",
        "//mcxt/shmem",
    ],
)

mcxt_variants(library = "mcxt")
