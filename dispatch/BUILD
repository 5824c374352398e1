load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "dispatch",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["see_through.h"],
    ),
    visibility = ["//visibility:public"],
    deps = [
        ":see_through",
        "@sdk//:libtorch",
    ],
)

aleator_library(
    name = "see_through",
    hdrs = ["see_through.h"],
    visibility = ["//stochastic/distributions:__pkg__"],
    deps = ["@sdk//:libtorch"],
)
