load("//tools:library.bzl", "aleator_library")

aleator_library(
    name = "foreign",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:__pkg__"],
    deps = [
        "//dispatch",
        "//wrapper/tracked",
        "@sdk//:libtorch",
    ],
)
