load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "modules",
    internal_deps = [
        "//dispatch:internal",
        "//dispatch/trace:internal",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//dispatch/trace",
        "@sdk//:libtorch",
    ],
)
