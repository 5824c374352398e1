load("//tests:test.bzl", "UNOPTIMISED")
load("//tools:library.bzl", "bundled")

package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "support",
    testonly = True,
    srcs = bundled(
        "support",
        glob(["*.cc"]),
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
