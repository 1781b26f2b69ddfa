"""All that serves the rules of the workflow. Planning imports no torch."""
