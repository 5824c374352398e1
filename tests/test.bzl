"""The rule for Aleator's C++ tests."""

# Test code takes longer to compile than to run.
UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

def aleator_test(name, deps = [], **attributes):
    """A cc_test on Aleator and the shared test support."""
    native.cc_test(
        name = name,
        copts = UNOPTIMISED,
        size = "small",
        # Tests run side by side, and OpenMP threads that spin would starve each other.
        env = {"OMP_NUM_THREADS": "1"},
        deps = deps + [
            "//:aleator",
            "//tests/support",
            "@sdk//:gtest_main",
            "@sdk//:libtorch",
        ],
        **attributes
    )
