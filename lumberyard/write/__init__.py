"""Changes to an index. Each writes new blobs, then publishes one manifest."""
