"""Reading a home and its agent folders, with errors by file and line."""

from fleet.folders.finding import find_home
from fleet.folders.home import Reading, load_home, read_home

__all__ = ["Reading", "find_home", "load_home", "read_home"]
