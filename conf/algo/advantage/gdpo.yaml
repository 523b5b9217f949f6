# Each part of a summed reward is standardised by itself
_target_: components.advantages.gdpo.Gdpo
eps: 1.0e-4
