load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "stochastic",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = ["//:__pkg__"],
    deps = [
        "//dispatch/files",
        "//dispatch/trace",
        "//stochastic/distributions",
        "//wrapper/tracked",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
