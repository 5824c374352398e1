load("//tools:library.bzl", "bundled")

cc_library(
    name = "steps",
    srcs = ["steps.cc"],
    hdrs = ["steps.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:aleator",
        "@sdk//:libtorch",
    ],
)

cc_binary(
    name = "bench",
    # In the order in which they run.
    srcs = bundled(
        name = "bench",
        srcs = [
            "layers.cc",
            "main.cc",
            "operators.cc",
            "tracing.cc",
            "training.cc",
        ],
    ) + ["compare.h"],
    deps = [
        ":bench_sources",
        ":steps",
        "//:aleator",
        "@sdk//:benchmark",
        "@sdk//:libtorch",
    ],
)
