"""Private code that makes the distances fast, accurate and differentiable."""
