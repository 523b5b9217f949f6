# Train on the samples as if the trainer had drawn them
_target_: components.losses.corrections.Uncorrected
