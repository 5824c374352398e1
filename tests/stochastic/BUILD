load("//tests:test.bzl", "aleator_test")

aleator_test(
    name = "stochastic_test",
    srcs = glob(["*.cc"]),
    deps = ["//benchmarks:steps"],
)
