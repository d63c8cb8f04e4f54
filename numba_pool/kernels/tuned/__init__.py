"""The kernels that run by default: several lanes wide, in the machine dialect."""
