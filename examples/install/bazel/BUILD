cc_binary(
    name = "tutorial",
    srcs = ["tutorial.cc"],
    deps = [
        "@aleator",
        "@sdk//:libtorch",
    ],
)
