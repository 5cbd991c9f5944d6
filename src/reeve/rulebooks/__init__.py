"""A team's procedures: text that an agent reads on demand, and rules that Warden enforces."""
