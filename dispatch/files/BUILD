load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "files",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:__subpackages__"],
    deps = [
        "@sdk//:absl_crc",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
