"""Data sets in, a model bundle out. Start reading at `stages.py`."""
