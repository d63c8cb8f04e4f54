"""From Python's syntax to the form: an interpreter that records what it cannot decide."""
