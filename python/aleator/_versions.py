"""Aleator's version, and that of the torch that it is built for, which setup.py may change."""

__version__ = "0.1.0"
TORCH = "2.14.1"
