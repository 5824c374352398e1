cc_library(
    name = "portable",
    srcs = ["portable.cc"],
    visibility = ["//python:__pkg__"],
    alwayslink = True,
)

cc_binary(
    name = "libaleator.so",
    linkopts = ["-Wl,-z,defs"],
    linkshared = True,
    deps = [
        ":portable",
        "//:aleator",
    ],
)
