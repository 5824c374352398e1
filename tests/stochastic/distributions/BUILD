load("//tests:test.bzl", "UNOPTIMISED", "aleator_test")

aleator_test(
    name = "families_test",
    srcs = glob(["*.cc"]),
    headers = ["cases.h"],
)

# Links the distributions alone, without the hook.
cc_test(
    name = "alone_test",
    size = "small",
    srcs = ["alone/alone_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//stochastic/distributions",
        "@sdk//:gtest_main",
        "@sdk//:libtorch",
    ],
)
