"""What the tuned kernels share: tilings, and the ways to visit a window."""
