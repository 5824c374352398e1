load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "packed",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//dispatch/files",
        "@sdk//:absl_containers",
        "@sdk//:libtorch",
    ],
)
