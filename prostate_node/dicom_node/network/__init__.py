"""Speaking DICOM and DICOMweb. Nothing here knows the database."""
