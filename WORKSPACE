workspace(name = "mcxt")

load("//ci:stubs.bzl", "stub_repositories")
load("//ci/cmocka:repository.bzl", "cmocka_source")
load("//ci/package/test:repository.bzl", "host_bazel")
load("//ci/toolchain:repository.bzl", "host_toolchains")
load("//mcxt/test/postgres:repository.bzl", "postgres_code")

stub_repositories()

cmocka_source(name = "cmocka_source")

host_bazel(name = "host_bazel")

postgres_code(name = "postgres_code")

host_toolchains(name = "mcxt_toolchains")

register_toolchains("@mcxt_toolchains//:all")
