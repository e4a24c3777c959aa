"""From a pattern to its matches. Begin with `pipeline.search`, which is the algorithm.

- `searcher.py` is the way in. It turns patterns into requests, and runs the pipeline on them.
- `pipeline.py` selects, plans, screens, verifies and ranks.
- `planner.py` chooses the engines.
- `request/` holds what the user asked for: the options, and the pattern, made comparable with the stored samples.
- `scope/` selects the windows that may match, after filters.
- `engines/` screens those windows by lower bounds.
- `execution/` verifies the candidates in float64, and ranks the matches.
- `distribution/` splits one search among processes.

These words have one meaning throughout:

- The *limit* is the best-so-far distance: no window beyond it can match.
- A *bound* is a lower bound on a window's distance, divided by the metric's scale so that it fits float32.
- The *cutoff* is the limit in the units of bounds. A window whose bound is within it is a *candidate*.
- A *pass* is one search of the scope. Most queries need one, and those with very wide exclusion zones need several.
- A *stage* is the engines that the planner runs together, and a *round* is the tasks that one engine runs together.
- A *share* is one process's part of a scope.
- A *step* is the time between two samples of a series.
"""
