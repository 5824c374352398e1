exports_files(["library.bzl"])
