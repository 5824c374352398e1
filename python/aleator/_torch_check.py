"""Loads torch, whose libraries the extension needs, and refuses another version of it."""

import torch

from aleator._versions import TORCH

if torch.__version__.partition("+")[0] != TORCH:
    raise ImportError(
        f"Aleator was built for torch {TORCH}, but this is torch {torch.__version__}, whose binary "
        "interface differs. Build it again for this one, with\n"
        "  pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps git+URL\n"
        f"where URL is Aleator's repository; or install torch=={TORCH}"
    )
