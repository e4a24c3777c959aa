"""Copying an index to another store, page for page."""

from lumberyard.progress import Progress, ProgressCallback
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Blob, Store
from lumberyard.write.build import publish_new
from lumberyard.write.transaction import new_key


def copy_index(source: Store, target: Store, overwrite: bool, on_progress: ProgressCallback | None = None) -> None:
    """Every page is verified on its way."""
    snapshot = Snapshot.newest(source)
    manifest = snapshot.manifest
    progress = Progress(sum(blob.size for blob in manifest.blobs()) or 1, on_progress)
    # In a folder, open files outlast a writer that replaces them meanwhile.
    opened = {} if source.is_remote else {pages.blob: pages for pages in snapshot.blobs()}

    def copied(blob: Blob) -> Blob:
        copy = target.write(new_key(blob.key.partition("-")[0]), opened.get(blob) or source.open(blob))
        progress.advance(blob.size)
        return copy

    publish_new(target, overwrite, lambda: manifest.with_blobs({blob: copied(blob) for blob in manifest.blobs()}))
