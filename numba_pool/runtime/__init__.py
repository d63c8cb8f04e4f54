"""Queues, launches, plans and their cache. Nothing here knows an operator."""
