"""Aleator's version, and that of the torch that it is built for."""

__version__ = "0.1.0"
TORCH = "2.14.1"
