load("//tests:test.bzl", "aleator_test")

aleator_test(
    name = "estimators_test",
    srcs = glob(["*.cc"]),
    data = ["estimator_v1.safetensors"],
    headers = ["problems.h"],
    shard_count = 6,
    deps = ["//dispatch:internal"],
)
