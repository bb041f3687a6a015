"""Predictions and labels in, accuracy out. Start reading at `evaluate.py`."""
