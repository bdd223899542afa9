"""A shell in a live boundary that keeps its state from one command to the next."""

from .result import ShellResult
from .shell import ShellBase

__all__ = ["ShellBase", "ShellResult"]
