"""Finds the memory of NumPy arrays and torch tensors, and copies those that are not contiguous."""
