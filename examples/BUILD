package(default_visibility = ["//tests:__subpackages__"])

exports_files(["find_a_fault.cc"])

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
            "//examples/support:chart",
            "@sdk//:absl_strings",
            "@sdk//:libtorch",
        ],
    )
    for name in [
        "cartpole",
        "foreign",
        "outbreak",
        "own_estimator",
        "policy_gradient",
        "queue",
        "recessions",
        "replay",
        "replay_buffer",
        "resume_step",
        "sequences",
        "three_coins",
        "tutorial",
        "trace",
        "v_trace",
    ]
]

cc_binary(
    name = "find_a_fault",
    srcs = ["find_a_fault.cc"],
    # Tables of lines, for its errors to name.
    copts = ["-g1"],
    deps = [
        "//:aleator",
        "@sdk//:libtorch",
    ],
)

cc_binary(
    name = "four_bits",
    srcs = ["four_bits.cc"],
    data = [
        ":data",
        "//examples/vae:digits.idx.gz",
    ],
    deps = [
        "//:aleator",
        "//examples/vae:files",
        "@sdk//:libtorch",
    ],
)

filegroup(
    name = "data",
    srcs = glob(["data/*.txt"]),
)

filegroup(
    name = "python",
    srcs = glob([
        "*.cc",
        "*.py",
    ]) + [
        ":data",
        "//examples/vae:digits.idx.gz",
    ],
)
