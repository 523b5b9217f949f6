# Every token counts the same
_target_: components.losses.aggregation.TokenMean
