# Muon for the hidden matrices, with 4 bytes of state for each weight, and AdamW for the rest
_target_: components.optimizers.spec.Muon
momentum: 0.95 # of Muon; optim.betas and optim.eps are AdamW's
