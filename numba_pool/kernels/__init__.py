"""Device code. The plain kernels here show each algorithm; `pool3d.py` is the first to read."""
