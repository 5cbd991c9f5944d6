"""Hosts that are reached through a shell: another machine over SSH, or root through sudo."""
