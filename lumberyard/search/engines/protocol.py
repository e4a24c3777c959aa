"""What every engine offers to the pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from lumberyard.search.execution.query import Candidates

Task = Iterable[Candidates]  # usually a generator, which does its screening on the thread that verifies it
Round = Sequence[Task]  # tasks that may run at the same time


class Engine(Protocol):
    """A way to screen windows for one query or several.

    An engine never reports a match. It may leave a window out only if a lower bound puts it beyond the query's cutoff,
    or after telling the query with `skip`. So a poor choice of engine costs time, and cannot change an answer.
    """

    def screen(self) -> Iterator[Round]:
        """Yield rounds of tasks. What is yielded is verified, and tightens the limit, before the engine resumes."""
