"""From the times of rows to the numbers of samples, and back.

Incoming rows are numbered by `numberer.py`, which uses these in turn:

- `repeats.py` puts back unchanged values that a collector left out.
- `steps.py` infers a clock from the times, and `changes.py` finds where its step changes.
- `numbering.py` gives each row its sample's number, and records a time anchor where a time leaves the clock.
- `holes.py` lays the values out at those numbers.

In a stored series, `clock.py` converts between numbers and times, and `moments.py` decides what a user's time means.
"""
