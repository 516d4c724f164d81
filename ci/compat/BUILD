# A test for each frozen release, such as :0.1_test. docs/building.md says how to add one.
[
    sh_test(
        name = release + "_test",
        srcs = ["compat_test.py"],
        args = [release],
        data = glob([
            "*/**",
            "harness.*",
        ]) + [
            "//ci/package:install",
            "//ci/package/test:support",
        ],
        env = {"PYTHONPATH": "ci/package/test"},
    )
    for release in [path.split("/")[0] for path in glob(["*/SHA256SUMS"])]
]
