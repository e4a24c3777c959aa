"""Deciding where incoming samples go. Nothing here writes samples.

`planning.plan_append` is the way in. Series whose rows simply go on from their ends are planned together, by `bulk.py`,
`young.py` and `erratic.py`. `planning.plan_writes` takes the others one by one. It numbers a new series from its start,
and hands a series that is stored already to `extension.extend`, which splits the new rows at the stored end:

- `late.py` compares the rows up to that end with the stored samples, and keeps the ones that are new.
- `continuation.py` looks among the rows after it for a change of step, or for repeats that a collector left out.

Before planning, `strays.py` moves aside stored points that a wrong clock dated far ahead. `points.py` is the way in
for collectors, whose points are refused one by one (`refusals.py`). `stored.py` reads back what is stored.
"""
