load("//tools:library.bzl", "aleator_headers")

aleator_headers(
    name = "aleator",
    hdrs = ["aleator.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch",
        "//dispatch/modules",
        "//dispatch/program",
        "//dispatch/trace",
        "//stochastic",
        "//stochastic/distributions",
        "//wrapper/foreign",
        "//wrapper/func",
        "//wrapper/packed",
        "//wrapper/tracked",
    ],
)

exports_files([
    "README.md",
    "setup.py",
])
