"""Radon-Sobolev auto-encoders."""
