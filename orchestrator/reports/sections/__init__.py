"""The sections of the report. Each module turns a comparison into blocks, and yields none if it has no data."""
