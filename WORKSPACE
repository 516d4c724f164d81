workspace(name = "mcxt")

load("//ci:stubs.bzl", "stub_repositories")
load("//ci/toolchain:repository.bzl", "host_toolchains")

stub_repositories()

host_toolchains(name = "mcxt_toolchains")

register_toolchains("@mcxt_toolchains//:all")
