"""The loop that counts trials, and the settings, limits and retries that trials run under.

Nothing in this package imports DeepEval.

Trials
    tally           counts trials until a stopping rule decides
    current_trial   tells code which trial it is running inside
    settings        reads and checks the settings

Limits
    permit          lets one vote send requests, under all the limits below
    case_limits     holds a case's place in the queues, and its part of the budgets
    budget          enforces max_requests and max_cost
    slots           enforces max_concurrency
    breaker         stops asking a judge that keeps failing
    faults          tells a transient error from a permanent one
    retries         tries again after a transient one

Shared state
    run             holds what all the votes of a run share
    ledger          keeps counts, and the rate limit, in memory or in a SQLite `database`
    redis_client    keeps the rate limit in Redis, for several machines

Plumbing
    concurrency     runs coroutines and threads so that nothing is left running after an error
    loops           keeps event loops open for synchronous callers
"""
