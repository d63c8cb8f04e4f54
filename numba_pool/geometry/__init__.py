"""Shapes, layouts and windows, checked. Plain arithmetic, with no device and no data."""
