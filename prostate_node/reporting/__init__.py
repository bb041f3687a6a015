"""`Findings` in, DICOM objects and pages out. Start reading at `folder.py`."""
