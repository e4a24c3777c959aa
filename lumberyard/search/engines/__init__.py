"""The ways to screen windows. A *bound* is a lower bound on the z-normalised distance, divided by sqrt(length)."""
