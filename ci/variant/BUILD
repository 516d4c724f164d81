load(":variants.bzl", "VARIANTS", "choice_flag")

package(default_visibility = ["//visibility:public"])

choice_flag(
    name = "variant",
    values = VARIANTS.keys(),
)

# See joinable_sources in ci/library.bzl.
config_setting(
    name = "joins",
    define_values = {"mcxt_join": "1"},
)
