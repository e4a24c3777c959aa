"""From a pattern to its matches. Begin with `pipeline.search`, which is the algorithm.

- `searcher.py` is the way in. It turns patterns into requests, and runs the pipeline on them.
- `pipeline.py` selects, plans, screens, verifies and ranks.
- `planner.py` chooses the engines.
- `request/` holds what the user asked for: the options, and the pattern, made comparable with the stored samples.
- `scope/` selects the windows that may match, after filters.
- `engines/` screens those windows by lower bounds.
- `execution/` verifies the candidates in float64, and ranks the matches.
- `distribution/` splits one search among processes.
"""
