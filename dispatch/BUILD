load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "dispatch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = ["@sdk//:libtorch"],
)
