"""From the parts that readers return to whole series in time order."""
