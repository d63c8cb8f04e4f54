"""Settings that hold for one thread, inside a `with` block."""

from __future__ import annotations

import threading


class Settings(threading.local):
    lanes: int | None = None
    threads: int | None = None
    specialize: bool | None = None
    interpret: bool = False
    is_preparing: bool = False  # operators return themselves, prepared, and do not run


settings = Settings()
