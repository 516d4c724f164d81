load(":variants.bzl", "VARIANTS", "choice_flag")

package(default_visibility = ["//visibility:public"])

choice_flag(
    name = "variant",
    values = VARIANTS.keys(),
)
