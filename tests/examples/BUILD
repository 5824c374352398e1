load("//tests:test.bzl", "aleator_test")

aleator_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    data = [
        "//examples:foreign",
        "//examples:replay",
        "//examples:trace",
        "//examples:units",
        "//examples/vae:digits.idx.gz",
        "//examples/vae:train",
    ],
    deps = [
        "//examples/vae:files",
        "@sdk//:png",
    ],
)
