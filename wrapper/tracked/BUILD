load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "tracked",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = [
        "//:__pkg__",
        "//stochastic:__pkg__",
        "//tests:__subpackages__",
        "//wrapper:__subpackages__",
    ],
    deps = [
        "//dispatch",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
