load("//ci:defs.bzl", "mcxt_binary")

filegroup(
    name = "support",
    srcs = [
        "consumer.c",
        "support.py",
    ],
    visibility = ["//ci/compat:__pkg__"],
)

mcxt_binary(
    name = "consumer",
    srcs = ["consumer.c"],
    builds = [
        "clang",
        "release",
    ],
    deps = ["//mcxt"],
)

OPTIMISED = [
    ":consumer_clang",
    ":consumer_release",
    "//ci/package:libmcxt.so",
]

sh_test(
    name = "disassembly_test",
    size = "small",
    srcs = ["disassembly_test.py"],
    args = ["$(rootpath {})".format(binary) for binary in OPTIMISED],
    data = [":support"] + OPTIMISED,
)

[
    sh_test(
        name = name,
        srcs = [name + ".py"],
        data = [":support"] + data,
    )
    for name, data in {
        "amalgamate_test": ["//ci/package:amalgamate.py"],
        "dist_test": ["//ci/package:dist"],
        "install_test": [
            "pg_query.c",
            "unload.c",
            "//:MODULE.bazel",
            "//ci/package:install",
        ],
        "readme_test": [
            "//:README.md",
            "//ci/package:install",
        ],
        "symbols_test": [
            "//ci/package:libraries",
            "//ci/package:mcxt.h",
        ],
    }.items()
]

sh_test(
    name = "bazel_test",
    srcs = ["bazel_test.py"],
    args = ["$(rootpath @host_bazel//:bazel)"],
    data = [
        ":support",
        "//:MODULE.bazel",
        "@host_bazel//:bazel",
    ],
    # It reads the whole checkout, so it can be neither sandboxed nor cached.
    tags = [
        "external",
        "local",
    ],
)
