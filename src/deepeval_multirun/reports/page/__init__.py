"""Builds the data from which the JavaScript in `reports/scripts/` draws a page.

`reports/html.py` joins these parts into one JSON object, and embeds it in the page. The scripts
read it as `data`, so a key that changes here must change there too.

| Module | Builds |
|---|---|
| `cases` | each case, with its texts, its checks and their votes |
| `filters` | the filters above the list of cases, and which of them show each case |
| `labels` | the queues of outputs to label, the labels so far, and the rules of their file |
| `judges` | the outputs on the page of `compare-judges`, with both judges' verdicts |
"""
