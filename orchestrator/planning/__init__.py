"""What a run needs of memory and disk, worked out from its config before any weight loads."""
