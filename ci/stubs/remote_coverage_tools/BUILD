# Every test depends on these names, though only `bazel coverage` uses them.
[
    filegroup(
        name = name,
        visibility = ["//visibility:public"],
    )
    for name in [
        "coverage_report_generator",
        "lcov_merger",
    ]
]
