load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "aleator",
    hdrs = ["aleator.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//stochastic",
        "//stochastic/distributions",
        "//wrapper/tracked",
    ],
)
