# A penalty for responses like those of earlier batches
# paper: Hong et al. 2024, arXiv 2402.19464
# checked: the authors' code
# deviation: Only the novelty terms are built. Words are split at spaces.
defaults:
  - /reward/_model@novelty.embedder
  - _self_

novelty:
  _target_: components.shapers.novelty.Novelty
  embedder: {path: sentence-transformers/all-MiniLM-L6-v2} # null takes the policy's own hidden states
  bleu: 1.0
  cosine: 1.0
  with_prompt: false
