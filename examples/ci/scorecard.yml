# Compares each pull request with the baseline at its merge base. It needs no key, so it runs for forks too.
name: scorecard
on:
  pull_request:
    types: [opened, synchronize, reopened, edited]
permissions:
  contents: read
jobs:
  diff:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - name: Replay and compare
        env:
          BASE: ${{ github.base_ref }}
          DESCRIPTION: ${{ github.event.pull_request.body }}
        run: |
          # A line "Scorecard-Allow: AGENT/CASE" in the description waives that regression.
          mapfile -t allow < <(tr -d '\r' <<<"$DESCRIPTION" | sed -n 's/^Scorecard-Allow: */--allow=/p')
          code=0
          scorecard --replay --diff "origin/$BASE:evals/baseline.json" "${allow[@]}" \
            --markdown "$RUNNER_TEMP/scorecard.md" || code=$?
          if [ -f "$RUNNER_TEMP/scorecard.md" ]; then
            cat "$RUNNER_TEMP/scorecard.md" >>"$GITHUB_STEP_SUMMARY"
          fi
          if [ "$code" = 4 ]; then
            echo "::error::Nothing got worse, but recordings are stale. A maintainer must record them again."
          fi
          exit "$code"
