"""One module per command, each with `main(arguments) -> exit code`. A module loads only when its command is typed."""
