tools: [look_up]
