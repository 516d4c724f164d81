exports_files([
    "CMakeLists.txt",
    "MODULE.bazel",
    "README.md",
    "docs/debugging.md",
    "docs/performance.md",
])

alias(
    name = "install",
    actual = "//ci/package:install",
)

alias(
    name = "dist",
    actual = "//ci/package:dist",
)

alias(
    name = "demo",
    actual = "//mcxt/examples/demo",
)
