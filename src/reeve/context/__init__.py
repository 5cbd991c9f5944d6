"""What an agent is told about its workplace."""
