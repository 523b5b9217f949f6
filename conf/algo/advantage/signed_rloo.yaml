# Leave-one-out on rewards of +1 and -1
_target_: components.advantages.rloo.SignedRloo
