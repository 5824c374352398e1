load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "stochastic",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = ["//:__pkg__"],
    deps = [
        "//stochastic/distributions",
        "//wrapper/tracked",
        "@sdk//:absl_containers",
        "@sdk//:libtorch",
    ],
)
