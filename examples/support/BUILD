cc_library(
    name = "chart",
    srcs = ["chart.cc"],
    hdrs = ["chart.h"],
    visibility = ["//examples:__subpackages__"],
    deps = [
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
