"""Giving the HTTP client a head start, since half of its import is OpenSSL reading certificates."""

import importlib
import sys
import threading


def start_importing_http() -> None:
    """Return once only the certificates are left. OpenSSL reads them on another core while Python goes on."""
    # Not a daemon: a process that exits under OpenSSL can crash.
    thread = threading.Thread(target=importlib.import_module, args=("aiohttp",))
    thread.start()
    # Until then the two threads would only take turns.
    while thread.is_alive() and "aiohttp.connector" not in sys.modules:
        thread.join(0.005)
