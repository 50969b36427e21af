"""`python -m fleet` is the `fleet` command."""

import os
import sys

# Python puts the current folder first on the path, and agents may write there.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from fleet.cli import main

main()
