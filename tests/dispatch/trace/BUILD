load("//tests:test.bzl", "aleator_test")

exports_files(["program_v1.safetensors"])

aleator_test(
    name = "trace_test",
    srcs = glob(["*_test.cc"]),
    data = glob(["*.safetensors"]),
    deps = ["//dispatch/program:internal"],
)
