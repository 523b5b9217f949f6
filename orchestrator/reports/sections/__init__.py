"""The parts of the report. Each module turns a comparison into blocks, and gives none where it has nothing to say."""
