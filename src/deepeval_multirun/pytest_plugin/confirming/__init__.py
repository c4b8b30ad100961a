"""Carries out --multirun-confirm, which runs a failed test again to see whether it was chance.

One failed test goes through these steps:

1. pytest runs it as usual, which is the *first round*. A recorder keeps what the test judges, and
   lets it go on past a failed verdict.
2. Each judged case is looked up in the baseline, and `gate/standing.py` classifies it. If a check
   is still undecided, the test's report is held back, so no plugin hears of the failure yet.
3. When all tests have run, each *further round* starts a new pytest process, which runs the held
   tests once more and sends back what they judged. The cases are classified again. Rounds go on
   until no check is undecided.
4. The held report is rewritten as passed, xfailed or failed, and is logged.

Saving a baseline uses the same rounds, to draw several outputs of each check. With
--multirun-same-process, step 3 happens at once and in the first process.

Setting up
    registration    reads the options, and registers the plugins
    state           holds what all tests share, such as the baseline

Steps 1 and 2
    first_round     watches pytest's own run of each test, and holds reports back
    recorder        records one run of a test, in any round
    judged_run      holds the result: how the run ended, and what it judged
    held_test       keeps a test's runs, classifies its cases, and plans its next run
    case_history    groups a run's judgements into cases, and follows those from run to run
    process_choice  chooses between new processes and the first one

Step 3
    further_rounds  chooses the tests of each round, and loops until none is left
    run_plan        says which checks the next run of a test must judge
    round_launcher  starts a round's process, and reads its results
    round_process   is the program that runs in that process
    find_tests      finds the held tests among those that the new process collects

Step 4
    final_report    records the cases, and rewrites and logs the held report
"""
