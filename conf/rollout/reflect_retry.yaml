# Retry each attempt from where the policy says that it went wrong (R³L)
# paper: Shi et al. 2026, arXiv 2601.03715
# checked: the authors' code
# deviation: The reflection is free text under a prompt of Baton's own, and its advice stands at the end of the task's prompt.
_target_: components.rollouts.reflect_retry.ReflectRetry
reflection_tokens: 64
attempt_tokens: 1024 # of the end of the attempt, which the reflection reads
