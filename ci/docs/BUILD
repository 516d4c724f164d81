[
    sh_test(
        name = name,
        size = "small",
        timeout = "moderate",
        srcs = [name + ".py"],
        data = [
            "//:docs",
            data,
        ],
    )
    for name, data in {
        "examples_test": "//ci/package:install",
        "names_test": "//ci/package:mcxt.h",
    }.items()
]
