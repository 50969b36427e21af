# Its facts come in its task, or from the parts that it needs.
tools: [park_item]
