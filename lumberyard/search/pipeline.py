"""The search algorithm: select, plan, screen, verify, rank."""

from collections.abc import Sequence
from functools import partial

from lumberyard._util.threads import parallel_map
from lumberyard.matches import Matches
from lumberyard.search.engines.protocol import Engine
from lumberyard.search.execution.channels import new_query
from lumberyard.search.execution.query import Collector, PatternQuery, Query
from lumberyard.search.execution.ranking import rank
from lumberyard.search.execution.verification import verify
from lumberyard.search.global_batches import answers_together
from lumberyard.search.global_planner import GlobalPlan, recall_of, uses_global_index
from lumberyard.search.planner import plan
from lumberyard.search.request.preparation import Request, batches_of
from lumberyard.search.scope.global_scope import GlobalScope, select_global
from lumberyard.search.scope.selection import Selector


def search(selector: Selector, requests: Sequence[Request], deadline: float) -> list[Matches]:
    """Return the answer to each request. Requests that differ only in their patterns' values run as one batch."""
    answers = answers_together(selector, requests)
    left = [number for number in range(len(requests)) if number not in answers]
    for rows in batches_of([requests[number] for number in left], selector.snapshot):
        numbers = [left[row] for row in rows]
        batch = [requests[number] for number in numbers]
        # The global index answers an approximate search, and gives any other its first limit.
        is_global = uses_global_index(batch[0], selector.snapshot)
        outcomes = dict(zip(numbers, search_globally(selector, batch, deadline), strict=True)) if is_global else {}
        answers |= {number: outcome for number, outcome in outcomes.items() if isinstance(outcome, Matches)}
        begun = {number: outcome for number, outcome in outcomes.items() if isinstance(outcome, Query)}
        if is_global and not begun:
            continue

        # Select the windows that pass the filters.
        scope = selector.select(batch[0].filters)
        queries: list[PatternQuery] = [*begun.values()] or [new_query(request, scope, deadline) for request in batch]
        scope.traffic.move_to(queries[0].collector.stats)

        # Plan which engines screen them. The planner chooses each stage by what the stages before it have left.
        for engines in plan(queries, scope):
            parallel_map(screen_and_verify, engines)

        # Rank what was verified.
        for number, query in zip(begun or numbers, queries, strict=True):
            answers[number] = rank(query, scope, selector)
    return [answers[number] for number in range(len(requests))]


def search_globally(selector: Selector, batch: Sequence[Request], deadline: float) -> list[Matches | Query]:
    """Return each request's answer from the global index or, if that cannot give one, its query with a first limit."""
    scope = select_global(selector, batch[0].filters)
    queries = [Query(request, Collector(request, scope.empty, deadline)) for request in batch]
    scope.empty.traffic.move_to(queries[0].stats)
    return parallel_map(partial(_outcome_of, selector, scope), queries)


def _outcome_of(selector: Selector, scope: GlobalScope, query: Query) -> Matches | Query:
    global_plan = GlobalPlan(query, scope)
    for engines in global_plan.stages():
        parallel_map(screen_and_verify, engines)
    if not global_plan.is_finished:
        return query
    answer = rank(query, scope.empty, selector)
    answer.expected_recall = recall_of(query.options)
    return answer


def screen_and_verify(engine: Engine) -> None:
    """Screen windows by their lower bounds, and verify the survivors, which tightens the limit for the next round."""
    for tasks in engine.screen():
        parallel_map(verify, tasks)
