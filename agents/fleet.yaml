# yaml-language-server: $schema=.schemas/fleet.json
# Settings for the whole fleet. Every key is optional.
root: orchestrator
grader: eval-grader

# With no model named, agents run on the embedded one, which needs no key.
# models:
#   default: deepseek:deepseek-v4-pro
#   judge: {name: my-model, base_url: "http://127.0.0.1:8080/v1"}

# budget: {usd: 5, tokens: 2000000, minutes: 30}
