"""Starting the processes of a run, and recording how they ended."""
