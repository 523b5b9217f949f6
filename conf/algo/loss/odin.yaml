# Trains a reward model whose length signal goes to a second head
_target_: components.losses.reward_models.Odin
length: 1.0
orthogonality: 1.0
