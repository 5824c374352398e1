load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "trace",
    internal_deps = ["//dispatch:internal"],
    internal_visibility = [
        "//dispatch/program:__pkg__",
        "//stochastic:__pkg__",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
