"""From users' arrays and files to series."""

from lumberyard.readers.sources import Data, read_pattern, read_series

__all__ = ["Data", "read_pattern", "read_series"]
