load("//tools:library.bzl", "bundled")

package(default_visibility = [
    "//examples:__pkg__",
    "//tests:__subpackages__",
])

exports_files(["digits.idx.gz"])

cc_library(
    name = "files",
    srcs = [
        "idx.cc",
        "pictures.cc",
    ],
    hdrs = [
        "idx.h",
        "pictures.h",
    ],
    deps = [
        "//examples/support:chart",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
        "@sdk//:png",
        "@sdk//:zlib",
    ],
)

cc_binary(
    name = "train",
    srcs = bundled(
        name = "train",
        srcs = [
            "estimators.cc",
            "model.cc",
            "train.cc",
        ],
    ) + [
        "estimators.h",
        "model.h",
    ],
    # Its time is spent in torch, and it is the first thing that a new user waits for.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    data = ["digits.idx.gz"],
    deps = [
        ":files",
        ":train_sources",
        "//stochastic",
        "@sdk//:absl_flags",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
