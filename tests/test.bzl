"""The rule for Aleator's C++ tests."""

load("//tools:library.bzl", "bundled")

# Test code takes longer to compile than to run.
UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

def aleator_test(name, srcs, headers = [], deps = [], **attributes):
    """A cc_test on Aleator and the shared test support."""
    native.cc_test(
        name = name,
        srcs = bundled(name, srcs) + headers,
        copts = UNOPTIMISED,
        size = "medium",
        # Tests run side by side, and OpenMP threads that spin would starve each other.
        env = {"OMP_NUM_THREADS": "1"},
        deps = deps + [
            ":%s_sources" % name,
            "//:aleator",
            "//tests/support",
            "@sdk//:gtest_main",
            "@sdk//:libtorch",
        ],
        **attributes
    )
