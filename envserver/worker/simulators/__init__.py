"""Simulators that speak the messages of envserver.h: libraries, and programs."""
