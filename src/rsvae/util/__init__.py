"""Plumbing that knows nothing of auto-encoders."""
