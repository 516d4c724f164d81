WORKERS = [
    "//mcxt/bench:{}_{}".format(path, build)
    for build in [
        "release",
        "clang",
    ]
    for path in [
        "inline",
        "exported",
        "cursor",
    ]
]

sh_test(
    name = "instructions_test",
    size = "small",
    timeout = "moderate",
    srcs = ["instructions_test.py"],
    args = ["$(rootpath {})".format(worker) for worker in WORKERS],
    data = WORKERS + [
        "instruction_budgets.json",
        "//mcxt/bench:files",
    ],
)

sh_test(
    name = "report_test",
    size = "small",
    srcs = ["report_test.py"],
    data = ["//mcxt/bench:files"],
)

sh_test(
    name = "smoke_test",
    size = "small",
    timeout = "moderate",
    srcs = ["smoke_test.py"],
    data = ["//mcxt/bench:files"],
)
