"""Evaluates a trained model: its samples, its latents, and scores on a network's features."""
