load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "func",
    exposed = ["internal/trees.h"],
    internal_deps = [
        "//dispatch:internal",
        "//dispatch/trace:internal",
        "//wrapper/tracked:interface",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//wrapper/tracked",
        "@sdk//:absl_containers",
        "@sdk//:libtorch",
    ],
)
