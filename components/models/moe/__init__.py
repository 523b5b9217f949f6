"""Mixtures of experts: their grouped products, and which experts each token is routed to."""
