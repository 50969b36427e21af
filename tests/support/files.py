"""Laying out files for a test."""

import textwrap


def write(root, files):
    """Write `{relative path: text or bytes}` under `root`. Text is dedented."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return root
