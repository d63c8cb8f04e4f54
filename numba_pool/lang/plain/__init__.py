"""What kernels can name, defined in plain Python.

The compiler reads these definitions as it reads a user's helper, but for a few that it replaces.
`options(interpret=True)` simply runs them.
"""
