load("//tests:test.bzl", "aleator_test")

exports_files(["packed_v1.pickle"])

aleator_test(
    name = "packed_test",
    srcs = glob(["*.cc"]),
    data = glob(["*.safetensors"]),
)
