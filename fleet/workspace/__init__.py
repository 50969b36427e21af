"""Private copies, the sandbox and the merge gate."""
