"""The search algorithm: select, plan, screen, verify, rank."""

from collections.abc import Sequence

from lumberyard._util.threads import parallel_map
from lumberyard.matches import Matches
from lumberyard.search.engines.protocol import Engine
from lumberyard.search.execution.channels import new_query
from lumberyard.search.execution.ranking import rank
from lumberyard.search.execution.verification import verify
from lumberyard.search.planner import plan
from lumberyard.search.request.preparation import Request, batches_of
from lumberyard.search.scope.selection import Selector


def search(selector: Selector, requests: Sequence[Request], deadline: float) -> list[Matches]:
    """Return the answer to each request. Requests that differ only in their patterns' values run as one batch."""
    answers: dict[int, Matches] = {}
    for batch in batches_of(requests, selector.snapshot):
        # Select the windows that pass the filters.
        scope = selector.select(requests[batch[0]].filters)
        queries = [new_query(requests[number], scope, deadline) for number in batch]
        scope.traffic.move_to(queries[0].collector.stats)

        # Plan which engines screen them. The planner chooses each stage by what the stages before it have left.
        for engines in plan(queries, scope):
            parallel_map(screen_and_verify, engines)

        # Rank what was verified.
        for number, query in zip(batch, queries, strict=True):
            answers[number] = rank(query, scope, selector)
    return [answers[number] for number in range(len(requests))]


def screen_and_verify(engine: Engine) -> None:
    """Screen windows by their lower bounds, and verify the survivors, which tightens the limit for the next round."""
    for tasks in engine.screen():
        parallel_map(verify, tasks)
