"""Agents whose work is done by another program, which runs whole inside the sandbox.

`attempt.py` is where one attempt starts. `launch.py` starts the process, and `text.py` and `acp_client.py`
speak its protocol.
"""
