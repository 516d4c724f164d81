load("//ci:builds.bzl", "BUILDS")
load("//ci/variant:variants.bzl", "choice_flag")

package(default_visibility = ["//visibility:public"])

choice_flag(
    name = "build",
    values = BUILDS.keys(),
)
