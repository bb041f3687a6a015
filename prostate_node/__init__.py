"""Prostate MR in, gland, zones and lesions out. For research use only."""

__version__ = "0.5.0"
PRODUCT = "prostate-node"
