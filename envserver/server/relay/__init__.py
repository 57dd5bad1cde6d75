"""Carries steps for clients that share no memory with their workers."""
