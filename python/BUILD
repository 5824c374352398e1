load("//tools:library.bzl", "bundled")
load("//tools:sources.bzl", "PACKAGES")

PACKAGE_FILES = glob([
    "aleator/*.py",
    "aleator/**/*.pyi",
]) + ["aleator/py.typed"]

cc_binary(
    name = "site/aleator/_C.so",
    srcs = bundled(
        name = "module",
        srcs = glob(["**/*.cc"]),
        apart = PACKAGES["python"],
    ) + glob(["**/*.h"]),
    copts = [
        # pybind11 requires this; and the bindings do too little to repay more optimisation.
        "-fvisibility=hidden",
        "-O1",
    ],
    linkshared = True,
    deps = [
        ":module_sources",
        "//:aleator",
        "//dispatch/program:internal",
        "//stochastic:internal",
        "//stochastic/distributions:internal",
        "//tools/package:portable",
        "//wrapper/packed:internal",
        "//wrapper/tracked:internal",
        "@sdk//:torch_python",
    ],
)

genrule(
    name = "python_files",
    srcs = PACKAGE_FILES,
    outs = ["site/" + name for name in PACKAGE_FILES],
    cmd = "\n".join(["cp $(location %s) $(location site/%s)" % (name, name) for name in PACKAGE_FILES]),
)

# The importable package, in the folder site/.
filegroup(
    name = "package",
    srcs = [
        "site/aleator/_C.so",
        ":python_files",
    ],
    visibility = ["//visibility:public"],
)

exports_files(["aleator/_versions.py"])
