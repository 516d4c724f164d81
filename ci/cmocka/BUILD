load("@rules_cc//cc:defs.bzl", "cc_library")
load("//ci:builds.bzl", "CROSS_BUILDS")

# Debian's library on the host, and its source package compiled for the other platforms.
alias(
    name = "cmocka",
    actual = select(dict(
        [(
            "//ci/toolchain:" + build,
            "@cmocka_source//:cmocka",
        ) for build in CROSS_BUILDS] + [
            ("//conditions:default", ":installed"),
        ],
    )),
    visibility = ["//visibility:public"],
)

cc_library(
    name = "installed",
    linkopts = ["-lcmocka"],
)
