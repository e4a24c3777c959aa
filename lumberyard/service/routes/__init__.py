"""The HTTP routes, with the bodies of their requests and replies."""
