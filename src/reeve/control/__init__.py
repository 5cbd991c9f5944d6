"""The table of operations, and the one path of a request for one. Surfaces only authenticate and translate."""
