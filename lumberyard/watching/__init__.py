"""Reporting matches in data as it arrives."""

from lumberyard.watching.watcher import Watcher, keep_polling

__all__ = ["Watcher", "keep_polling"]
