# Code finds each `fact`. `shape` is the remedy, and `refused_edge` the words of the refusal.
# To change a threshold, copy this file, or only that row, to agents/rules.yaml.
version: 1
rows:
  - fact: verifier_reads_transcript
    refused_edge: verifier sees worker transcript
    shape: give it only the channel that the worker writes

  - fact: pile_over_window
    threshold: 40  # items in one model call
    refused_edge: raw pile exceeds the window
    shape: put a "summarize" node before it

  - fact: writers_share_file
    refused_edge: two writers one file
    shape: give each its own file, or run one after the other

  - fact: cycle_gathers_findings
    refused_edge: cycle without seen-set
    shape: have the finder write a "unique" channel, use "discover", or bound the cycle with a "when" on visits

  - fact: speedup_too_low
    threshold: 0.5  # the share of its width that a fan-out's ceiling must reach
    refused_edge: fan-out does not pay
    shape: lower its "width"

  - fact: fan_out_lacks_schema
    refused_edge: no output schema
    shape: give its prompt a "schema", or its agent an "output" in agent.yaml

  - fact: edges_nearly_all_real
    threshold: 0.9  # the share of the edges
    shape: a single agent's loop may do this job with less to maintain

  - fact: fan_out_unproven
    threshold: 20  # items before a person is first asked
    shape: approve all three questions to double the cap, or resume with --max-items
