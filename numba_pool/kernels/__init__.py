"""Device code: the operators' kernels, and the windows that they share. No back end is named here."""
