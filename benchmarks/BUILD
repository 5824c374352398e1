load("//tools:library.bzl", "bundled")

cc_library(
    name = "steps",
    srcs = [
        "policies.cc",
        "steps.cc",
        "structured.cc",
    ],
    hdrs = ["steps.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:aleator",
        "@sdk//:libtorch",
    ],
)

cc_binary(
    name = "bench",
    srcs = bundled(
        name = "bench",
        srcs = [
            # do not sort: they run in this order.
            "main.cc",
            "operators.cc",
            "tracing.cc",
            "training.cc",
            "layers.cc",
            "jumps.cc",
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
