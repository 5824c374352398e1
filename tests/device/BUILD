cc_binary(
    name = "libstand_in.so",
    testonly = True,
    srcs = ["stand_in.cc"],
    copts = ["-O1"],
    linkshared = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["@sdk//:libtorch"],
)
