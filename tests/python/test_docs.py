"""The manual's Python examples run as written."""

import re
from pathlib import Path


def test_python_page():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    # Without the code, the best error is the variance of the batch: 7/8.
    assert names["loss"] < 0.75
