"""From users' arrays, tables and files to series in time order. Heavy libraries load only for their own formats."""

from lumberyard.readers.intake import Data, has_names_or_times, read_series
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import Source
from lumberyard.readers.survey import Intake

__all__ = ["Data", "Intake", "ReadOptions", "Source", "has_names_or_times", "read_series"]
