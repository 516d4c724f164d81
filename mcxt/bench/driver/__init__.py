"""Builds the workers, interleaves their passes and reports the figures."""
