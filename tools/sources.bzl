"""The packages that make up the Python module. setup.py runs this file too, as Python."""

# Each package's sources are all the .cc files under it that belong to no package within. They are
# compiled as one bundle, and each of the folders named here as another.
PACKAGES = {
    "dispatch": [],
    "dispatch/files": [],
    "dispatch/kernels": [],
    "dispatch/modules": [],
    "dispatch/program": ["internal/float64", "internal/fusion", "internal/native"],
    "dispatch/trace": [],
    "python": ["compiled", "distributions", "stochastic", "trace"],
    "stochastic": ["estimators", "internal/checker", "internal/compiled", "internal/elimination", "internal/inference", "internal/record", "internal/scope"],
    "stochastic/distributions": [],
    "wrapper/foreign": [],
    "wrapper/func": [],
    "wrapper/packed": [],
    "wrapper/tracked": ["internal/batching"],
}
