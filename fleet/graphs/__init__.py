"""Graph agents: reading a graph.yaml, analysing it and running it.

What a graph is:
    spec        the data types, and `NodeAction`, the base class of every type of node
    nodes/      one class for each type of node, with its YAML keys, its logic and its traits
    templates   Jinja templates and conditions; `shell` fills them into commands safely
    order       loops, who waits for whom, and who can run at the same time

Before a run:
    loading     graph.yaml to `Graph`, with errors by line
    rules       what the rule table refuses
    fake_edges  edges that carry no data, and cutting them
    analysis    the figures of `fleet plan`

During a run (loading a graph imports neither the engine nor what only it uses):
    engine      the entry point, `run_graph`
    schedule    which nodes start next
    state       the channels' values, as each visit sees them
    visit       the context that a node runs in, and its journaling
    fan_out     running over many items; `scale` asks a person before that grows large
    live_rules  the rules that need the real data
"""
