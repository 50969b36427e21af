# Records stale cases for one commit. That commit's code runs beside the key: read it before you start this.
name: record
on:
  workflow_dispatch:
    inputs:
      commit:
        description: The full hash of the commit that you have read
        required: true
permissions:
  contents: read
jobs:
  record:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment: recording
    steps:
      - name: Refuse a branch, which could move after it was read
        env:
          COMMIT: ${{ inputs.commit }}
        run: '[[ "$COMMIT" =~ ^[0-9a-f]{40}$ ]]'
      - uses: actions/checkout@v5
        with:
          ref: ${{ inputs.commit }}
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - name: Record
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: scorecard --record || [ $? = 1 ]
      - name: Make a patch of the recordings
        run: |
          git add --all -- ':(glob)**/evals/recordings/**'
          git diff --cached --binary >"$RUNNER_TEMP/recordings.patch"
      - uses: actions/upload-artifact@v7
        with:
          name: recordings
          path: ${{ runner.temp }}/recordings.patch
