load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "files",
    internal_visibility = [
        "//dispatch/program:__pkg__",
        "//stochastic:__pkg__",
        "//wrapper/packed:__pkg__",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "@sdk//:absl_crc",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
