"""Output layers: from the top layer's vectors to the probabilities of words."""
