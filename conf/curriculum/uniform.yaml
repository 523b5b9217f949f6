# Shuffled epochs: every task once before any comes again
_target_: components.curricula.uniform.Uniform
