"""The trainer: on each rank, the models, their optimisers and an engine. It sees only arrays."""
