"""Running a command under the operating system's sandbox.

`backends.py` chooses the sandbox, `policy.py` says what a command may touch, and `process.py` runs it.
`host_network.py`, `bridge.py` and `proxy.py` give it the hosts that a policy names, and no others.
"""
