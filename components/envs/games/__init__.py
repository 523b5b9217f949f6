"""Games for two players."""
