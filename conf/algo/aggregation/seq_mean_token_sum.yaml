# The sum over a response, averaged over responses
_target_: components.losses.aggregation.SeqMeanTokenSum
