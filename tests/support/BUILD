load("//tests:test.bzl", "UNOPTIMISED")
load("//tools:library.bzl", "bundled")

package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "support",
    testonly = True,
    srcs = bundled(
        name = "support",
        srcs = glob(["*.cc"]),
    ),
    hdrs = glob(["*.h"]),
    copts = UNOPTIMISED,
    deps = [
        ":support_sources",
        "//:aleator",
        "@sdk//:gtest_main",
        "@sdk//:libtorch",
    ],
)
