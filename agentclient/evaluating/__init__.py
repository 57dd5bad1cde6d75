"""Seeded evaluation of any policy. It needs no torch."""
