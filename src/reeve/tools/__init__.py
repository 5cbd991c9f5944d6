"""What an agent can do. A tool describes a call and runs it; it knows nothing of policy."""
