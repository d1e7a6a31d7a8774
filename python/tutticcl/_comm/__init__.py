"""Communicators and their calls, blocking and nonblocking."""
