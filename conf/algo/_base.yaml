_target_: components.algorithm.Algorithm
beta: 0.0 # the weight of the KL term; a reference model is loaded only above 0
modifiers: {} # by name: each rewrites the advantages
token_weights: {} # by name: each scales the loss per token
regularisers: {} # by name: each adds to the loss
