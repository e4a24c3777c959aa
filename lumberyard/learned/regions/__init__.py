"""The regions of a global index: thousands of bins of about equal weight, learned in seconds, with no extra."""

from lumberyard.learned.regions.model import RegionModel, divide

__all__ = ["RegionModel", "divide"]
