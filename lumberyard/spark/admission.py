"""Placing staged series on the executors, so that the driver gets pieces that any task can read."""

from dataclasses import replace
from typing import Any

from lumberyard.lazy import Lazy, chunks, end_to_end
from lumberyard.readers import Intake
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.spark import tasks
from lumberyard.spark.reading import in_shares
from lumberyard.spark.staging import Stage
from lumberyard.store.manifest import Manifest
from lumberyard.write.admission import Arrival, admit
from lumberyard.write.pieces import Piece


def admit_on_cluster(spark: Any, snapshot: Snapshot, intake: Intake) -> list[Arrival]:
    shares, next_id = [], snapshot.manifest.next_id
    for series in in_shares(spark, intake.series):
        manifest = replace(snapshot.manifest, next_id=next_id)
        shares.append((snapshot.store.address, manifest, Intake(list(series), intake.options)))
        next_id += sum(one.count for one in series if one.values.ndim == 2 or not snapshot.catalogue.find(one.name))
    found = tasks.spread(spark, shares).map(tasks.as_task(tasks.with_notes(_admit))).collect()
    return [arrival for arrivals in tasks.without_notes(found) for arrival in arrivals]


def _admit(address: str, manifest: Manifest, intake: Intake) -> list[Arrival]:
    stage, arrivals = Stage(address), []
    for arrival in admit(tasks.snapshot_in_task(address, manifest), intake):
        extension, numbering = arrival.extension, arrival.extension.placed.numbering
        is_rewritten = extension.renumbered_from is not None or numbering.restored is not None
        is_as_read = len(numbering.runs) == 1 and not is_rewritten and intake.options.fill is None
        pieces = [_portable(piece, is_as_read, stage) for piece in arrival.pieces]
        marks = [*map(stage.keep_all, numbering.marks)]
        numbering = numbering._replace(runs=numbering.runs[-1:], marks=marks, restored=None)
        extension = replace(extension, stretches=[], placed=extension.placed._replace(numbering=numbering))
        arrivals.append(arrival._replace(listing=arrival.final_listing(), pieces=pieces, extension=extension))
    stage.flush()
    return arrivals


def _portable(piece: Piece, is_as_read: bool, stage: Stage) -> Piece:
    """A filter runs from a series' start to its end, so it cannot wait for the tasks that share the series."""
    if piece.bandpass and piece.values.size:
        filtered = [stage.keep(piece.bandpass.apply(chunk)) for chunk in chunks(piece.values)]
        return Piece(piece.series, piece.start, end_to_end(filtered))
    if is_as_read and isinstance(piece.values, Lazy):
        return piece
    return piece._replace(values=stage.keep_all(piece.values))
