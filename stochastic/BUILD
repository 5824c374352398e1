load("//tools:library.bzl", "aleator_headers", "aleator_library")

aleator_library(
    name = "stochastic",
    elsewhere = ["internal/cpu/range_check.h"],
    exposed = ["estimators/internal/relaxation.h"],
    extensions = [
        "estimators",
        "handlers",
    ],
    internal_deps = [
        "//dispatch:internal",
        "//dispatch/files:internal",
        "//dispatch/kernels:internal",
        "//dispatch/program:internal",
        "//dispatch/trace:internal",
        "//stochastic/distributions:internal",
        "//wrapper/tracked:interface",
    ],
    internal_visibility = ["//python:__pkg__"],
    visibility = [
        "//:__pkg__",
        "//examples/vae:__pkg__",
    ],
    deps = [
        "//dispatch/files",
        "//dispatch/program",
        "//dispatch/trace",
        "//stochastic/distributions",
        "//wrapper/tracked",
        "@sdk//:absl_containers",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)

aleator_headers(
    name = "range_check",
    hdrs = ["internal/cpu/range_check.h"],
    visibility = ["//stochastic/distributions:__pkg__"],
    deps = ["//dispatch:fast_paths"],
)
