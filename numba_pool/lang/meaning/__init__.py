"""The dialect of users' kernels: what CPython and NumPy 2 would give, recorded in the form."""
