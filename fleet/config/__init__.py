"""Reading a home and its agent folders, with errors by file and line."""

from fleet.config.home import Reading, load_home, read_home
from fleet.parsing.find_home import find_home

__all__ = ["Reading", "find_home", "load_home", "read_home"]
