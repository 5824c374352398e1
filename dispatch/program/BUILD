load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "program",
    internal_deps = [
        "//dispatch:internal",
        "//dispatch/files:internal",
        "//dispatch/kernels:internal",
        "//dispatch/trace:internal",
    ],
    internal_visibility = [
        "//python:__pkg__",
        "//stochastic:__pkg__",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//dispatch/files",
        "//dispatch/kernels",
        "//dispatch/trace",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
