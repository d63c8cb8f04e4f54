"""How an operator's work is laid over a device: its variant, its passes and its lanes."""
