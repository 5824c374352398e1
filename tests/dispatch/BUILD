load("//tests:test.bzl", "aleator_test")

aleator_test(
    name = "dispatch_test",
    srcs = [
        "dispatch_test.cc",
        "torch_internals_test.cc",
    ],
    deps = ["//dispatch:internal"],
)

aleator_test(
    name = "counter_test",
    srcs = ["counter_test.cc"],
    deps = ["//dispatch/kernels:internal"],
)

# On its own, because it needs a process in which the hook was never installed.
aleator_test(
    name = "first_use_test",
    srcs = ["first_use_test.cc"],
)
