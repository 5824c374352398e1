cc_library(
    name = "vae_step",
    srcs = ["vae_step.cc"],
    hdrs = ["vae_step.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:aleator",
        "@sdk//:libtorch",
    ],
)

cc_binary(
    name = "bench",
    srcs = ["bench.cc"],
    deps = [
        ":vae_step",
        "//:aleator",
        "@sdk//:benchmark",
        "@sdk//:libtorch",
    ],
)
