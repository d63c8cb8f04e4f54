"""Telling whether an object of any library has changed."""

from __future__ import annotations

import hashlib
import io
import marshal
import pickle
import types
import warnings


class _Describer(pickle.Pickler):
    def persistent_id(self, thing: object) -> object:
        """Stands for what pickle would refuse, or store by a name alone."""
        if isinstance(thing, types.CodeType):
            return marshal.dumps(thing, 0)
        if isinstance(thing, (type, types.FunctionType, types.ModuleType)):
            return f"{getattr(thing, '__module__', '')}.{thing.__name__}"
        if type(thing).__module__.startswith("numba_pool.lang") and not isinstance(thing, int):
            return str(id(thing))
        return None


def digest(thing: object) -> bytes:
    """Equal for things in the same state. One whose state cannot be read equals only itself."""
    text = io.BytesIO()
    describer = _Describer(text)
    describer.fast = True  # equal parts count the same, whether or not they are one object
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            describer.dump(thing)
    except Exception:  # each library fails in a way of its own
        return f"{type(thing)} {id(thing)}".encode()
    return hashlib.sha256(text.getvalue()).digest()
