"""Reading the lists of hosts that other tools keep."""
