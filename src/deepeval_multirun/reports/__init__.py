"""Turns the records of a run into reports: terminal, Markdown, JSON, CSV and an HTML page.

The report of one run is made in three steps, and each step reads only from those before it:

    records and notices -> Summary (facts) -> Account (sentences) -> a form (layout)

| Step | Module | Job |
|---|---|---|
| 1. Facts | `status` | the statuses that a case can have, such as "Broken" or "Flaky" |
| | `summary` | `Summary`: each case's status, whether it made the run red, and the totals |
| 2. Sentences | `account/` | `Account`: the headline, the problems, the notes and the cost |
| | `phrases` | short pieces of wording that several reports share |
| 3. Forms | `terminal_report` | the account as lines, with the lines and tables of `terminal` |
| | `markdown` | the account as Markdown |
| | `json_report` | the summary and the account as JSON |
| | `csv_report` | the records as CSV, whose columns `analysis/rows.py` defines |
| | `html` | the page: the account in `templates/page.html`, and each case as data from |
| | | `page/`, which the JavaScript in `scripts/` draws |

`pytest_plugin/session_results.py` and the commands in `cli/` build the `Summary` and choose the
forms.

To add a field about the whole run:

1. Compute the fact in `Summary`. To count cases, use its `cases`. To count votes, take the trials
   of `Record.separately_voted_outputs` over its `records`, since a case's own trials may be
   outputs.
2. Word it in `Account`. `Account.cost` is a small example.
3. Show it in `TerminalReport.lines`, `markdown._lines`, `json_report.as_json` and
   `templates/page.html`. The JSON takes a number from the summary, and not the sentence. Give it a
   new top-level key, and list that in `docs/reference/reports.md`.
4. Test it in `tests/reports/test_summary.py`, which reads the terminal and the Markdown together.
   Several tests there and the tutorial quote whole reports, so a new line must be added to them
   too.

To show one more thing about each red case, add it in `account/evidence.py`; the terminal, the
Markdown and the page then all have it. To show it on the page for every case, add it to `case_data`
in `page/cases.py` and draw it in `scripts/case.js`. The JSON has every field of a `Record` already.

Ids, inputs, outputs and reasons come from users and judges, so each form must escape them: with
`Terminal.safe_line`, with `code` or `prose` in `markdown`, or with the `text` filter in a template.

The other modules word the reports of other commands, and do not use the account:

| Module | Command |
|---|---|
| `calibration` | `calibrate`, and `report --labels` |
| `judges` | `compare-judges` |
| `diff`, `history` | `diff`, `history` |
| `plan`, `plan_confirming` | `plan`, `plan --baseline` |
"""
