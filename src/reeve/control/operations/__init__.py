"""The handlers, a module for each kind of object."""
