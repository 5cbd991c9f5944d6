"""The one path of a call, and the inbox of questions that it raises."""
