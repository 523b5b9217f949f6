# Half the squared log-ratio: its gradient is that of KL(policy, reference)
_target_: components.regularisers.kl.K2
