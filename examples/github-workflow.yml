# Copy to .github/workflows/llm-tests.yml. The suite calls plain deepeval.assert_test,
# requirements.txt installs pytest-split and deepeval-multirun, and pyproject.toml has:
#
#   [tool.pytest.ini_options]
#   multirun = true
#   multirun_confirm = true
#   multirun_baseline = "llm-baseline.json"
#
# Make the baseline once, and commit it:
#   pytest --multirun-update
#
# Each shard runs its part of the goldens once, and again only to confirm a failure. The next job
# joins their results, so it notices a lost shard, or a drop that is too small to show in any one
# shard. Every night the last job brings the baseline up to date, and adds a run to the history.
name: LLM tests

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  shard:
    if: ${{ github.event_name != 'schedule' }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    env:
      SHARD: ${{ matrix.shard }}
      MULTIRUN_MAX_RPM: "150" # Limits are for one machine, so divide yours among the shards.
      MULTIRUN_MAX_COST: "2"
    steps:
      # A pull request from a fork or from Dependabot gets no key. GitHub counts a skipped job as
      # passed, so this one fails. Do not use pull_request_target: it gives the key to a fork's code.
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
          path: .llm-cache # Save the folder, since a killed run can leave SQLite's journal in it.
          key: llm-cache-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: llm-cache-${{ matrix.shard }}-

      # --multirun-complete fails a shard whose tests skip, or whose judge is not the baseline's.
      # Without exec, cancelling would signal the shell, and pytest would go on spending.
      - name: Fail only for what this change broke
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          exec pytest tests/test_bot.py --splits 3 --group "$SHARD" -n 4 --multirun-complete \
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
    if: ${{ !cancelled() && github.event_name != 'schedule' }}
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

      # `report` exits with 1 on a regression. That is ignored here, so that `gate` decides. The last
      # line catches what no baseline covers, such as a crash or a new test that fails in a shard.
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

  nightly:
    if: ${{ github.event_name == 'schedule' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    env:
      MULTIRUN_MAX_RPM: "450"
      MULTIRUN_MAX_COST: "10"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt

      - id: history
        uses: actions/cache/restore@v6
        with:
          path: llm-history
          key: llm-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: llm-history-

      # This step uses no cache, so that it notices a judge which has drifted. A drop fails the
      # step, and is never written to the baseline.
      - name: Bring the baseline up to date
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          exec pytest tests/test_bot.py -n 4 --multirun-update --multirun-complete \
            --multirun-results="llm-history/$(date -u +%FT%H%M%S).jsonl"

      - name: Show what broke when, in the last 60 runs
        if: ${{ !cancelled() }}
        run: |
          find llm-history -name '*.jsonl' | sort | head -n -60 | xargs -r rm
          deepeval-multirun history llm-history/*.jsonl --output llm-history/index.html

      - uses: actions/cache/save@v6
        if: ${{ always() && steps.history.outcome == 'success' }}
        with:
          path: llm-history
          key: ${{ steps.history.outputs.cache-primary-key }}

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: llm-history
          path: llm-history
          overwrite: true

      # In the repository's settings, allow Actions to create pull requests. A pull request that is
      # opened with this token starts no workflow, so close and reopen it to run its checks.
      - name: Propose the new baseline
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git diff --quiet llm-baseline.json; then exit 0; fi
          git switch --force-create update-llm-baseline
          git -c user.name='github-actions[bot]' \
            -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Update the LLM baseline' llm-baseline.json
          gh auth setup-git
          git push --force origin update-llm-baseline
          if [ -z "$(gh pr list --head update-llm-baseline --json url --jq '.[].url')" ]; then
            gh pr create --fill --head update-llm-baseline
          fi
