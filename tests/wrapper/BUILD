load("//tests:test.bzl", "aleator_test")

aleator_test(
    name = "tracked_test",
    srcs = glob(["*.cc"]),
    deps = ["//wrapper/tracked:internal"],
)
