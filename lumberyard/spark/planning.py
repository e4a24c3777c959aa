"""Placing staged series on the executors, so that the driver gets pieces that any task can read."""

from dataclasses import replace
from typing import Any

from lumberyard._util.lazy import Lazy, chunks, end_to_end
from lumberyard.readers import Survey
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.spark import tasks
from lumberyard.spark.inputs import in_shares
from lumberyard.spark.staging import Stage
from lumberyard.store.manifest import Manifest
from lumberyard.write.blobs.pieces import Piece
from lumberyard.write.ingest.planning import SeriesWrite, plan_writes


def plan_writes_on_cluster(spark: Any, snapshot: Snapshot, surveyed: Survey) -> list[SeriesWrite]:
    shares = []
    next_id = snapshot.manifest.next_id
    for series in in_shares(spark, surveyed.series):
        manifest = replace(snapshot.manifest, next_id=next_id)
        shares.append((snapshot.store.address, manifest, Survey(list(series), surveyed.options)))
        next_id += sum(one.count for one in series if one.values.ndim == 2 or not snapshot.catalogue.find(one.name))
    found = tasks.spread(spark, shares).map(tasks.as_task(tasks.with_notes(_plan_writes))).collect()
    return [series_write for series_writes in tasks.without_notes(found) for series_write in series_writes]


def _plan_writes(address: str, manifest: Manifest, surveyed: Survey) -> list[SeriesWrite]:
    stage = Stage(address)
    series_writes = []
    for series_write in plan_writes(tasks.snapshot_in_task(address, manifest), surveyed):
        extension = series_write.extension
        numbering = series_write.extension.numbered.numbering
        is_rewritten = extension.renumbered_from is not None or numbering.restored is not None
        is_as_read = len(numbering.runs) == 1 and not is_rewritten and surveyed.options.fill is None
        pieces = [_portable(piece, is_as_read, stage) for piece in series_write.pieces]
        anchors = [*map(stage.keep_all, numbering.anchors)]
        numbering = numbering._replace(runs=numbering.runs[-1:], anchors=anchors, restored=None)
        extension = replace(extension, stretches=[], numbered=extension.numbered._replace(numbering=numbering))
        series_writes.append(
            series_write._replace(listing=series_write.final_listing(), pieces=pieces, extension=extension)
        )
    stage.flush()
    return series_writes


def _portable(piece: Piece, is_as_read: bool, stage: Stage) -> Piece:
    """A filter runs from a series' start to its end, so it cannot wait for the tasks that share the series."""
    if piece.bandpass and piece.values.size:
        filtered = [stage.keep(piece.bandpass.apply(chunk)) for chunk in chunks(piece.values)]
        return Piece(piece.series, piece.start, end_to_end(filtered))
    if is_as_read and isinstance(piece.values, Lazy):
        return piece
    return piece._replace(values=stage.keep_all(piece.values))
