"""DICOM files in, stacks of slices with a role out. Pixels are read only on request."""
