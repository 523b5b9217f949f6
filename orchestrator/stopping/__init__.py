"""How a run is stopped, by a signal, a request or a deadline, whatever the code that is running does."""
