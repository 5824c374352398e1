load("//tests:test.bzl", "aleator_test")

# Together, since torch::nn is slow to compile.
aleator_test(
    name = "modules_test",
    srcs = glob(["*_test.cc"]),
)
