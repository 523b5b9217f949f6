"""The built-in engine, which decodes with a copy of the model on the trainer's device."""
