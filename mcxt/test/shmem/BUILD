load("//ci:defs.bzl", "CROSS_BUILDS", "UNIT_BUILDS", "mcxt_binary", "mcxt_test")

mcxt_test(
    name = "shmem_test",
    srcs = glob(["*_test.c"]) + [
        "segments.c",
        "segments.h",
    ],
    builds = UNIT_BUILDS + CROSS_BUILDS + ["tsan"],
    linkopts = ["-Wl,--wrap=geteuid,--wrap=posix_fallocate"],
    deps = ["//mcxt/test:support"],
)

mcxt_binary(
    name = "peer",
    testonly = True,
    srcs = ["peer.c"],
    builds = ["release"] + CROSS_BUILDS,
    deps = ["//mcxt"],
)

# Programs of each word size and C library use one segment at once.
sh_test(
    name = "peers_test",
    size = "small",
    timeout = "moderate",
    srcs = ["peers_test.sh"],
    args = ["$(rootpath :peer_%s)" % build for build in ["release"] + CROSS_BUILDS],
    data = [":peer_" + build for build in ["release"] + CROSS_BUILDS],
)
