# Every response counts the same
_target_: components.losses.aggregation.SeqMeanTokenMean
