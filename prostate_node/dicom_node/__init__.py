"""The service and its command line. Start reading at `node.py`."""
