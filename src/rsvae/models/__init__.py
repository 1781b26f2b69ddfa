"""The paper's networks, the `Model` that holds an encoder and a decoder, and `load_run`."""
