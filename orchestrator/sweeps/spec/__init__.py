"""What the user asked for: the checked description of a grid, a study or a recipe. Nothing here starts a run."""
