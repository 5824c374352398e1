[
    sh_test(
        name = file.removesuffix(".py"),
        size = "large",
        srcs = ["pytest.sh"],
        args = ["$(location %s)" % file],
        data = glob([
            "*.pickle",
            "*.py",
        ]) + [
            "//:README.md",
            "//:setup.py",
            "//docs:pages",
            "//examples:python",
            "//python:aleator/_versions.py",
            "//python:package",
            "//tests/device:libstand_in.so",
            "//tests/dispatch/trace:program_v1.safetensors",
            "//tests/stochastic:step_v1.safetensors",
            "//tests/wrapper/packed:packed_v1.pickle",
        ] + (["//examples:resume_step"] if file == "test_loaded_step.py" else []),
    )
    for file in glob(["test_*.py"])
]
