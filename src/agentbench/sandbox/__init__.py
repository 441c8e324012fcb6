"""Sandboxes, apart from what runs them."""
