load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "trace",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
