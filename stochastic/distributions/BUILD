load("//tools:library.bzl", "aleator_library")

# Plain torch code, so it needs neither the hook nor a graph.
aleator_library(
    name = "distributions",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch:see_through",
        "@sdk//:libtorch",
    ],
)
