load("//tools:library.bzl", "aleator_library")

# The same arithmetic serves the library and the code that it generates. It needs no hook.
aleator_library(
    name = "kernels",
    internal_visibility = [
        "//dispatch/program:__pkg__",
        "//stochastic:__subpackages__",
        "//wrapper/packed:__pkg__",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        ":portable_text",
        "@sdk//:libtorch",
    ],
)

# setup.py writes the same file.
genrule(
    name = "portable_text_source",
    srcs = [
        "internal/vectors.h",
        "internal/functions.h",
        "internal/counter.h",
        "internal/runtime.h",
    ],
    outs = ["portable_text.cc"],
    cmd = """(echo 'namespace aleator::internal { const char* portable_text() { return R"text('; \
cat $(SRCS); echo ')text"; } }') > $@""",
)

cc_library(
    name = "portable_text",
    srcs = ["portable_text.cc"],
)
