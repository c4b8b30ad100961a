"""The library's statistics, as pure functions with no I/O, clock or randomness.

`docs/explanation/` states what the methods guarantee. Throughout, `k` is a number of passes and
`n` a number of trials.

| Module | Job |
|---|---|
| `rules/` | the stopping rules, which decide a series of trials |
| `forecast` | the exact chance of each outcome of a rule, at a given true pass rate |
| `confirming` | chooses the rule that confirms a check's failure, given its count in the baseline |
| `regression` | tests whether the pass rate of one check, or of a whole suite, has dropped |
| `paired` | compares two runs by the differences between their paired cases |
| `strata` | estimates how a judge compares with people, when only some outputs have labels |
| `cuts` | chooses a threshold for a judge's scores from people's labels |
| `variance` | splits the variance of votes by its source, and measures agreement among judges |
| `intervals` | the Wilson score interval and the two-proportion z-test |
| `distributions` | the binomial and hypergeometric distributions, and sums of distributions |
"""
