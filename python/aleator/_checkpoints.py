"""Has `torch.save` tell of a failed check that a device has not reported yet.

Such a step changes no parameter, but its forward pass may have spoiled a buffer.
"""

import warnings

import torch

from aleator import _C

# torch asks taggers in the order of their priorities, which must differ, until one answers.
_PRIORITY = -1_000_003


def _warn_of_failed_check(storage: object) -> None:
    # An error would leave the file half written.
    if failure := _C.oldest_failure():
        warnings.warn(f"torch.save: a step failed a check: {failure}", RuntimeWarning, stacklevel=2)


torch.serialization.register_package(_PRIORITY, _warn_of_failed_check, lambda *_: None)
