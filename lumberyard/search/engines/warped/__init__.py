"""The envelope scan, which screens sliding windows under DTW.

Warping blurs where a window begins, so neighbouring windows are much alike to it. They are therefore bounded together,
in *groups* of up to 16: the band is widened to hold all their starts, and their means and norms become intervals.
A group meets four tests, the cheapest first:

1. LB_PAA with long segments: how far their means lie outside the pattern's envelope.
2. The same with short segments.
3. LB_Webb (Webb and Petitjean, 2021), which adds how far the pattern lies outside the envelope of the samples.
4. DTW itself, on one cost matrix for all the group's windows.

The windows of the few groups that are left meet the same tests as groups of one. So their bounds are nearly distances.

`grouping.py` prepares the pattern, `pieces.py` lays out the samples, `spreads.py` finds the intervals, `screening.py`
has the first three tests and `warping.py` the last. `scan.py` runs them.
"""
