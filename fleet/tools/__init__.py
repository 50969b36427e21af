"""Built-in tools, an agent's own tools, and the policy that grants them."""
