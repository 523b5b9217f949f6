# Trains a reward model whose length signal goes to a second head
_target_: components.losses.scorers.Odin
length: 1.0
orthogonality: 1.0
