"""Reading a home and its agent folders, with errors by file and line."""

from fleet.config.home import LoadResult, load_home, load_reachable, read_home
from fleet.parsing.find_home import find_home

__all__ = ["LoadResult", "find_home", "load_home", "load_reachable", "read_home"]
