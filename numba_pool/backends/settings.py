"""Settings that hold for one thread, inside a `with` block."""

from __future__ import annotations

import threading
from typing import Any


class Settings(threading.local):
    lanes: int | None = None
    threads: int | None = None
    team: Any = None  # runs CPU launches in place of our own helper threads
    specialize: bool | None = None
    interpret: bool = False
    is_preparing: bool = False  # operators return themselves, prepared, and do not run


settings = Settings()
