load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "packed",
    internal_deps = [
        "//dispatch:internal",
        "//dispatch/files:internal",
        "//dispatch/kernels:internal",
    ],
    internal_visibility = ["//python:__pkg__"],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//dispatch/files",
        "//dispatch/kernels",
        "@sdk//:absl_containers",
        "@sdk//:libtorch",
    ],
)
