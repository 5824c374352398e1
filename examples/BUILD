package(default_visibility = ["//tests:__subpackages__"])

cc_binary(
    name = "units",
    srcs = ["units.cc"],
    deps = [
        "//dispatch",
        "@sdk//:libtorch",
    ],
)
