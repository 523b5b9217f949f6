"""The folders of runs and studies, and what they hold."""
