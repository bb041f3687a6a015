"""Data sets in, a model bundle and its evaluation out. Start reading at `stages.py`."""

from collections.abc import Callable

Say = Callable[[str], None]
"""Tells the user a line of progress."""
