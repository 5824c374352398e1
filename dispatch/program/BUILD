load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "program",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//dispatch/files",
        "//dispatch/trace",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
