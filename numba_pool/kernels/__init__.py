"""Device code: the operators' kernels, and the windows that they share. It knows no back end."""
