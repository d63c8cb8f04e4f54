"""The structured form that a kernel is recorded in, and the typed values that record it."""
