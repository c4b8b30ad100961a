# Copy to .github/workflows/llm-tests.yml. The suite calls plain deepeval.assert_test, and
# requirements.txt installs deepeval-multirun from a git URL or a wheel.
#
# Save a baseline once, and commit it:
#   pytest --multirun --multirun-confirm --multirun-save-baseline=llm-baseline.json
#
# Each shard runs its tests once, and again only to confirm a failure. The last job joins their
# results, so it sees a lost shard, and a drop that is too thin for any one shard to see.
name: LLM tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [billing, shipping, returns] # Folders of tests/.
    env:
      SHARD: ${{ matrix.shard }}
      MULTIRUN_MAX_RPM: "150" # Limits are for one machine, so divide yours among the shards.
      MULTIRUN_MAX_COST: "2"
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
          key: llm-cache-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: llm-cache-${{ matrix.shard }}-

      # Without exec, cancelling would signal the shell, and pytest would go on spending.
      - name: Fail only for what this change broke
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          exec pytest "tests/$SHARD" -n 4 --multirun --multirun-confirm \
            --multirun-baseline=llm-baseline.json \
            --multirun-cache=.llm-cache/replies.sqlite \
            --multirun-results="llm-results/$SHARD.jsonl"

      # actions/cache alone saves only after a success, but a failed or cancelled run has paid too.
      - uses: actions/cache/save@v6
        if: ${{ always() && steps.restore.outcome == 'success' }}
        with:
          path: .llm-cache
          key: ${{ steps.restore.outputs.cache-primary-key }}

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.restore.outcome == 'success' }}
        with:
          name: llm-results-${{ matrix.shard }}
          path: llm-results
          overwrite: true

  # Make this the required check.
  gate:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v7
        with:
          pattern: llm-results-*
          path: llm-results
          merge-multiple: true

      # A report exits with 1 on a regression, which is for the gate to say. A shard also fails for
      # what no baseline covers, such as a crash or a new test that fails.
      - name: Report on the whole suite, and gate it
        env:
          SHARDS: ${{ needs.shard.result }}
        run: |
          report() { deepeval-multirun report llm-results/*.jsonl --baseline llm-baseline.json "$@"; }
          report --output llm-report/index.html || [ $? = 1 ]
          report --output "$GITHUB_STEP_SUMMARY" --format markdown || [ $? = 1 ]
          deepeval-multirun gate llm-baseline.json llm-results/*.jsonl --complete
          [ "$SHARDS" = success ]

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: llm-report
          path: llm-report
          overwrite: true
