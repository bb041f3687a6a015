"""Data sets in, a model bundle and its evaluation out. Start reading at `stages.py`."""
