"""From users' arrays and files to series."""

from lumberyard.readers.files import read_numbers
from lumberyard.readers.sources import Data, read_series

__all__ = ["Data", "read_numbers", "read_series"]
