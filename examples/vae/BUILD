package(default_visibility = ["//tests:__subpackages__"])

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
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
        "@sdk//:png",
        "@sdk//:zlib",
    ],
)

cc_binary(
    name = "train",
    srcs = [
        "model.cc",
        "model.h",
        "train.cc",
    ],
    data = ["digits.idx.gz"],
    deps = [
        ":files",
        "//:aleator",
        "@sdk//:absl_flags",
        "@sdk//:absl_strings",
        "@sdk//:libtorch",
    ],
)
