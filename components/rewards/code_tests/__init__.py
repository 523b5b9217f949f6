"""Reading the tests of a coding task from its row."""
