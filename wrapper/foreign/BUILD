load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "foreign",
    internal_deps = ["//wrapper/tracked:internal"],
    visibility = ["//:__pkg__"],
    deps = [
        "//dispatch",
        "//wrapper/tracked",
        "@sdk//:libtorch",
    ],
)
