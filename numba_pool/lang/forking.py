"""What must happen around a `fork`, on the systems that have one."""

from __future__ import annotations

import os
import threading

at_fork = getattr(os, "register_at_fork", lambda **hooks: None)


def unforkable_lock() -> threading.RLock:
    """A fork waits for it, so that no child inherits work that another thread has left halfway."""
    lock = threading.RLock()
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
