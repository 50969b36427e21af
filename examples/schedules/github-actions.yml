# Ticks the schedules of a home in .fleet/. Copy this file to .github/workflows/.
# Each job starts on a new machine, so .fleet/state is carried from job to job in the cache. Any workflow of the
# repository can read that cache, those of pull requests too, so use this only in a private repository.
name: schedules
on:
  schedule:
    - cron: "7 * * * *"
  workflow_dispatch:
    inputs:
      approve:
        description: The id of a waiting call to approve
      deny:
        description: The id of a waiting call to deny
permissions:
  contents: read
# Locks do not reach across machines, so only one job may run at a time.
concurrency:
  group: fleet-schedules
  cancel-in-progress: false
jobs:
  tick:
    # A job on another branch would save a state that the later jobs cannot see.
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 55
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - id: restore
        uses: actions/cache/restore@v5
        with:
          path: .fleet/state
          key: fleet-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: fleet-state-
      - name: Decide a waiting call
        env:
          APPROVE: ${{ inputs.approve }}
          DENY: ${{ inputs.deny }}
        run: |
          [ -z "$APPROVE" ] || fleet approve -- "$APPROVE"
          [ -z "$DENY" ] || fleet deny -- "$DENY"
      - name: Tick
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        # It is stopped in time to save the state (124), and the next job resumes. 3 means that a run waits.
        run: timeout 45m fleet schedule tick || case $? in 3 | 124) ;; *) exit 1 ;; esac
      - if: always() && steps.restore.outcome == 'success'
        uses: actions/cache/save@v5
        with:
          path: .fleet/state
          key: fleet-state-${{ github.run_id }}-${{ github.run_attempt }}
