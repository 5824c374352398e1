load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "tracked",
    exposed = ["interface/plate_state.h"],
    interface_visibility = [
        "//stochastic:__pkg__",
        "//wrapper/func:__pkg__",
    ],
    internal_deps = ["//dispatch:internal"],
    internal_visibility = [
        "//python:__pkg__",
        "//wrapper/foreign:__pkg__",
    ],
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
