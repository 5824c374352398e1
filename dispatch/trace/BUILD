load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "trace",
    extensions = ["modes"],
    internal_deps = ["//dispatch:internal"],
    internal_visibility = [
        "//dispatch/modules:__pkg__",
        "//dispatch/program:__pkg__",
        "//stochastic:__pkg__",
        "//wrapper/func:__pkg__",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
