"""Training examples, drawn at random from a prepared cache."""
