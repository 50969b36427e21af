# Keeps evals/baseline.json at what the main branch scores.
name: baseline
on:
  push:
    branches: [main]
permissions:
  contents: write
concurrency:
  group: baseline
  cancel-in-progress: true
jobs:
  update:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - name: Replay
        run: |
          # Exit 1 is a red row, which a baseline may hold. A stale case is no result, so it may not.
          scorecard --replay || [ $? = 1 ]
          jq -e 'any(.rows[].cases[]; .stale) | not' scorecard.json
          cp scorecard.json evals/baseline.json
      - name: Commit, if more than the date changed
        run: |
          git add evals/baseline.json
          if [ -n "$(git diff --cached -I '^  "generated_at"' | grep '^@@' || true)" ]; then
            git -c user.name='github-actions[bot]' \
              -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
              commit -m 'Update the scorecard baseline'
            git push
          fi
