load("//tests:test.bzl", "UNOPTIMISED")

# With no test support, which sees private headers.
cc_test(
    name = "interface_test",
    size = "small",
    srcs = ["interface_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//:aleator",
        "@sdk//:gtest_main",
    ],
)
