# The sum over all tokens, divided by responses times sampling.max_tokens
_target_: components.losses.aggregation.TokenSumConst
