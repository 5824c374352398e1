load("//tests:test.bzl", "aleator_test")

aleator_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    data = [
        "//examples:cartpole",
        "//examples:data",
        "//examples:find_a_fault",
        "//examples:find_a_fault.cc",
        "//examples:foreign",
        "//examples:four_bits",
        "//examples:outbreak",
        "//examples:own_estimator",
        "//examples:policy_gradient",
        "//examples:queue",
        "//examples:recessions",
        "//examples:replay",
        "//examples:replay_buffer",
        "//examples:sequences",
        "//examples:three_coins",
        "//examples:trace",
        "//examples:tutorial",
        "//examples:units",
        "//examples:v_trace",
        "//examples/vae:digits.idx.gz",
        "//examples/vae:train",
    ],
    deps = [
        "//examples/vae:files",
        "@sdk//:png",
    ],
)
