"""Files in, a frozen `Findings` out. Start reading at `analysis.py`."""
