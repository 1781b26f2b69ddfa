"""The networks, the model that they form, and what it makes."""
