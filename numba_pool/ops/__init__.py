"""The public functions: they check arguments, choose a variant of a kernel, and launch it."""
