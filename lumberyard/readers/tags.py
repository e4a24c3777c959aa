"""Naming a metric's series."""

from collections.abc import Mapping
from typing import Any


def metric_name(metric: str, tags: Mapping[str, Any]) -> str:
    """Such as cpu{host=a,mode=idle}."""
    pairs = ",".join(f"{key}={value}" for key, value in sorted(tags.items()))
    return f"{metric}{{{pairs}}}" if pairs else metric
