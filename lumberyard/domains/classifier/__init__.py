"""Classifying whole series by their nearest labelled neighbour."""

from lumberyard._util.extras import import_extra

import_extra("sklearn", "classify")  # before the estimator fails to import, with no remedy

from lumberyard.domains.classifier.estimator import NearestNeighborClassifier  # noqa: E402
from lumberyard.domains.classifier.files import read_labelled, read_unknown  # noqa: E402

__all__ = ["NearestNeighborClassifier", "read_labelled", "read_unknown"]
