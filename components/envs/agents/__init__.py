"""Training an agent that was written against the OpenAI API. It calls the policy, and Baton records the tokens."""
