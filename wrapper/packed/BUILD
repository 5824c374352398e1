load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "packed",
    internal_deps = [
        "//dispatch:internal",
        "//dispatch/files:internal",
    ],
    internal_visibility = ["//python:__pkg__"],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//dispatch/files",
        "@sdk//:absl_containers",
        "@sdk//:libtorch",
    ],
)
