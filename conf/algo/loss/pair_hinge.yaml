# For one of `models`: a hinge loss on its head, for pairs
_target_: components.losses.values.PairHinge
