package(default_visibility = ["//tests:__subpackages__"])

cc_binary(
    name = "units",
    srcs = ["units.cc"],
    deps = [
        "//dispatch",
        "@sdk//:libtorch",
    ],
)

[
    cc_binary(
        name = name,
        srcs = [name + ".cc"],
        deps = [
            "//:aleator",
            "@sdk//:libtorch",
        ],
    )
    for name in [
        "foreign",
        "replay",
        "trace",
    ]
]
