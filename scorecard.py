"""`python scorecard.py` is the `scorecard` command."""

from fleet.cli.scorecard import main

if __name__ == "__main__":
    main()
