"""What the web tools share: the address rule, requests, and turning pages into text."""
