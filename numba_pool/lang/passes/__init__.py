"""From the form that tracing records to the one that is emitted. Each file is one pass."""
