exports_files(["library.bzl"])

# Compiles each source file alone, as editors and clang-tidy want.
config_setting(
    name = "unbundled",
    define_values = {"bundles": "no"},
    visibility = ["//visibility:public"],
)
