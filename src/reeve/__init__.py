"""Reeve: AI agents on real infrastructure, behind one gate and one journal."""
