load("//tools:library.bzl", "aleator_library")

# Plain torch code, so it needs neither the hook nor a graph.
aleator_library(
    name = "distributions",
    # Base classes, and what else public headers need.
    exposed = [
        "internal/context.h",
        "internal/derived.h",
        "internal/family.h",
        "internal/top_k.h",
        "internal/gaussian.h",
        "internal/kl_table.h",
        "internal/location_scale.h",
        "internal/matrices.h",
        "internal/numerics.h",
        "internal/range.h",
    ],
    internal_deps = [
        "//dispatch/kernels:internal",
        "//stochastic:range_check",
    ],
    internal_visibility = [
        "//python:__pkg__",
        "//stochastic:__pkg__",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//dispatch:see_through",
        "//dispatch/kernels",
        "@sdk//:libtorch",
    ],
)
