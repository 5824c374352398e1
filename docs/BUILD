filegroup(
    name = "pages",
    srcs = glob([
        "*.md",
        "reference/python/*.rst",
    ]),
    visibility = ["//tests:__subpackages__"],
)
