[
    sh_test(
        name = file.removesuffix(".py"),
        size = "large",
        srcs = ["pytest.sh"],
        args = ["$(location %s)" % file],
        data = glob(["*.py"]) + [
            "estimator_v1.pickle",
            "//docs:pages",
            "//examples:python",
            "//python:package",
            "//tests/dispatch/trace:program_v1.safetensors",
            "//tests/wrapper/packed:packed_v1.pickle",
        ],
    )
    for file in glob(["test_*.py"])
]
