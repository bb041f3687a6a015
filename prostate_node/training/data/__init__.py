"""Data sets: other people's layouts in, checked cases out. Start reading at `importing.py`."""
