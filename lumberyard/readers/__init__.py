"""From users' arrays, tables and files to series in time order. Heavy libraries load only for their own formats."""

from lumberyard.readers.options import ReadOptions
from lumberyard.readers.read import Data, has_names_or_times, read_series
from lumberyard.readers.source import Source
from lumberyard.readers.survey import Survey

__all__ = ["Data", "ReadOptions", "Source", "Survey", "has_names_or_times", "read_series"]
