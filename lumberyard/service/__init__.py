"""The HTTP service and its page. Needs the `serve` extra."""
