[
    sh_test(
        name = file.removesuffix(".py"),
        size = "medium",
        srcs = ["pytest.sh"],
        args = ["$(location %s)" % file],
        data = glob(["*.py"]) + [
            "//docs:python.md",
            "//python:package",
        ],
    )
    for file in glob(["test_*.py"])
]
