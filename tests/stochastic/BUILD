load("//tests:test.bzl", "aleator_test")

exports_files(["step_v1.safetensors"])

aleator_test(
    name = "stochastic_test",
    srcs = glob(["*.cc"]),
    data = ["step_v1.safetensors"],
    deps = ["//benchmarks:steps"],
)
