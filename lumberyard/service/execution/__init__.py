"""Running requests: the threads and processes that search, and the one writer."""
