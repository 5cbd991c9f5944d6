"""The agents that Reeve runs, and the turn that each is handed."""
