load("//tests:test.bzl", "UNOPTIMISED")

# Every public label that a release has offered, and no test support, which sees private headers.
cc_test(
    name = "interface_test",
    size = "small",
    srcs = ["interface_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//:aleator",
        "//dispatch",
        "//dispatch/program",
        "//dispatch/trace",
        "//stochastic/distributions",
        "//wrapper/packed",
        "@sdk//:gtest_main",
    ],
)
