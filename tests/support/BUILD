load("//tests:test.bzl", "UNOPTIMISED")

package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = UNOPTIMISED,
    deps = [
        "//:aleator",
        "@sdk//:gtest_main",
        "@sdk//:libtorch",
    ],
)
