"""--multirun-confirm: gives a case further outputs by running its test again.

The `first_round` is an ordinary pytest run, which holds back the report of a test that has an
undecided check. `rounds` runs those tests again until `gate/standing.py` has decided every check.
`outcome` then says what pytest is told.

| Module | Job |
|---|---|
| `plugins` | reads the options, and registers the two plugins below |
| `purpose` | what the run draws outputs for: its baseline, and how it saves |
| `first_round` | watches pytest's own run of each test |
| `further_rounds` | takes the held tests, also from xdist's workers, once all tests have run |
| `shared_fixtures` | marks what a shared fixture makes as no one test's |
| `screening` | finds a case's lines before its first vote, for --multirun-screen |
| `sample` | one run of a test: how it ended and what it judged |
| `case_history` | gathers a test's assertions into cases, and follows those from run to run |
| `held_test` | a test's runs so far, and what it needs next |
| `rounds` | the loop |
| `new_process`, `round_process` | a round, as its parent sees it and from the inside |
| `same_test` | finds a test again among those that a new process collects |
| `further_run` | one further run of a test, in whichever process |
| `outcome` | from how a test ended and how its cases stand, to its report |
"""
