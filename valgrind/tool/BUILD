exports_files(["memcheck.sh"])

sh_binary(
    name = "memcheck",
    srcs = ["memcheck.sh"],
    visibility = ["//valgrind:__pkg__"],
)
