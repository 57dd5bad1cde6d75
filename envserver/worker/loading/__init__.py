"""Turns an offer into environments."""
