"""The controller: one process that draws tasks, runs rollouts, scores them and holds the state of every method."""
