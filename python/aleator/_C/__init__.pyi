# The compiled module, by subject. These stubs also hold its docstrings.
# ruff: noqa: F403

from aleator._C._baselines import *
from aleator._C._checker import *
from aleator._C._estimators import *
from aleator._C._extending import *
from aleator._C._graph import *
from aleator._C._packed import *
from aleator._C._private import *
from aleator._C._trace import *
from aleator._C._tracked import *
