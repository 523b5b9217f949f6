"""vLLM, in the trainer's process or as servers. `spec` imports neither it nor torch."""
