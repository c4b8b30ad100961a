# Copy to .github/workflows/llm-tests.yml. The suite calls plain deepeval.assert_test, and
# requirements.txt installs deepeval-multirun from a git URL or a wheel.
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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt

      - name: One vote on pull requests, five on main, both gated on the committed baseline
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          if [ "$ENABLE_MULTIRUN" != true ]; then export MULTIRUN_NUM_RUNS=1; fi
          pytest -n 4 --multirun \
            --multirun-baseline=llm-baseline.json \
            --multirun-results=llm-report/results.jsonl \
            --multirun-html=llm-report/index.html \
            --multirun-markdown="$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: llm-report
          path: llm-report
