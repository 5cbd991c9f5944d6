"""The web inbox: a static page that is one more client of the operations, and the way into it."""
