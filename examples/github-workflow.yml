# Copy to .github/workflows/llm-tests.yml. The suite calls plain deepeval.assert_test, and
# requirements.txt installs deepeval-multirun from a git URL or a wheel.
#
# Save a baseline once, and commit it:
#   pytest --multirun --multirun-save-baseline=llm-baseline.json
#
# Where an output differs from the baseline's, the gate counts its votes as one trial, so it takes
# several broken cases to set it off. If your application always gives one output for one input,
# add --multirun-deterministic. A failed test fails the job, whatever the gate says.
name: LLM tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  llm-tests:
    runs-on: ubuntu-latest
    env:
      ENABLE_MULTIRUN: ${{ github.ref == 'refs/heads/main' }}
      MULTIRUN_MAX_RPM: "500"
      MULTIRUN_MAX_COST: "5"
    steps:
      # A pull request from a fork or from Dependabot gets no key. GitHub counts a skipped job as
      # passed, so this one fails. Do not use pull_request_target: it lends a fork's code the key.
      - name: Require the judge's key
        env:
          HAS_KEY: ${{ secrets.OPENAI_API_KEY != '' }}
        run: |
          if [ "$HAS_KEY" = true ]; then exit 0; fi
          echo "::error title=No LLM test ran::This run has no OPENAI_API_KEY secret." \
            "For a fork, review the change, push it to a branch here and open a pull request." \
            "For Dependabot, add the key to its own secrets."
          exit 1

      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt

      # GitHub never overwrites a cache, so each run saves under a new key and restores the latest:
      # its own branch's, or else main's. A fork can read main's, with the judge's replies in it.
      - id: restore
        uses: actions/cache/restore@v6
        with:
          path: .llm-cache # The folder, since a killed run can leave SQLite's journal in it.
          key: llm-cache-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: llm-cache-

      # Without exec, cancelling would signal the shell, and pytest would go on spending.
      - name: One vote on pull requests, five on main, both gated on the committed baseline
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          if [ "$ENABLE_MULTIRUN" != true ]; then export MULTIRUN_NUM_RUNS=1; fi
          exec pytest -n 4 --multirun \
            --multirun-cache=.llm-cache/replies.sqlite \
            --multirun-baseline=llm-baseline.json \
            --multirun-results=llm-report/results.jsonl \
            --multirun-html=llm-report/index.html \
            --multirun-markdown="$GITHUB_STEP_SUMMARY"

      # actions/cache alone saves only after a success, but a failed or cancelled run has paid too.
      - uses: actions/cache/save@v6
        if: ${{ always() && steps.restore.outcome == 'success' }}
        with:
          path: .llm-cache
          key: ${{ steps.restore.outputs.cache-primary-key }}

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        with:
          name: llm-report
          path: llm-report
