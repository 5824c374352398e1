filegroup(
    name = "pages",
    srcs = glob(["*.md"]),
    visibility = ["//tests:__subpackages__"],
)
