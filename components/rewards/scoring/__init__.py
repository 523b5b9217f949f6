"""The machinery that runs rewards: verdicts, failures and the start-up check."""
