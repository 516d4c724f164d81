load("//mcxt/test/debug:cases.bzl", "cases_test")

cases_test(
    name = "memcheck_test",
    builds = ["valgrind"],
)
