"""The engines that bound every window of a set, chunk by chunk. Each is a subclass of `base.Scan`."""
