load("//tools:library.bzl", "aleator_headers", "aleator_library")

aleator_library(
    name = "dispatch",
    elsewhere = [
        "ignore_jumps.h",
        "internal/fast_paths.h",
        "internal/hidden_samples.h",
        "internal/scoped_value.h",
        "internal/see_through.h",
    ],
    exposed = [
        "internal/hook.h",
        "internal/key.h",
    ],
    internal_deps = [":fast_paths"],
    internal_visibility = [
        "//dispatch:__subpackages__",
        "//python:__pkg__",
        "//stochastic:__pkg__",
        "//wrapper:__subpackages__",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":see_through",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)

# These need no hook, so the distributions can use them.
aleator_headers(
    name = "see_through",
    hdrs = [
        "ignore_jumps.h",
        "internal/hidden_samples.h",
        "internal/scoped_value.h",
        "internal/see_through.h",
    ],
    visibility = ["//stochastic:__subpackages__"],
    deps = ["@sdk//:libtorch"],
)

aleator_headers(
    name = "fast_paths",
    hdrs = ["internal/fast_paths.h"],
    visibility = ["//stochastic:__pkg__"],
    deps = [":see_through"],
)
