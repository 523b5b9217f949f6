# The sizes in the config.json of each preset's model, so that `plan` needs no network.
Qwen/Qwen2.5-0.5B-Instruct:
  model_type: qwen2
  num_hidden_layers: 24
  hidden_size: 896
  intermediate_size: 4864
  num_attention_heads: 14
  num_key_value_heads: 2
  vocab_size: 151936
  tie_word_embeddings: true
  max_position_embeddings: 32768
Qwen/Qwen2.5-1.5B-Instruct:
  model_type: qwen2
  num_hidden_layers: 28
  hidden_size: 1536
  intermediate_size: 8960
  num_attention_heads: 12
  num_key_value_heads: 2
  vocab_size: 151936
  tie_word_embeddings: true
  max_position_embeddings: 32768
Qwen/Qwen2.5-3B-Instruct:
  model_type: qwen2
  num_hidden_layers: 36
  hidden_size: 2048
  intermediate_size: 11008
  num_attention_heads: 16
  num_key_value_heads: 2
  vocab_size: 151936
  tie_word_embeddings: true
  max_position_embeddings: 32768
Qwen/Qwen2.5-7B-Instruct:
  model_type: qwen2
  num_hidden_layers: 28
  hidden_size: 3584
  intermediate_size: 18944
  num_attention_heads: 28
  num_key_value_heads: 4
  vocab_size: 152064
  tie_word_embeddings: false
  max_position_embeddings: 32768
Qwen/Qwen2.5-14B-Instruct:
  model_type: qwen2
  num_hidden_layers: 48
  hidden_size: 5120
  intermediate_size: 13824
  num_attention_heads: 40
  num_key_value_heads: 8
  vocab_size: 152064
  tie_word_embeddings: false
  max_position_embeddings: 32768
Qwen/Qwen2.5-32B-Instruct:
  model_type: qwen2
  num_hidden_layers: 64
  hidden_size: 5120
  intermediate_size: 27648
  num_attention_heads: 40
  num_key_value_heads: 8
  vocab_size: 152064
  tie_word_embeddings: false
  max_position_embeddings: 32768
Qwen/Qwen3-0.6B:
  model_type: qwen3
  num_hidden_layers: 28
  hidden_size: 1024
  intermediate_size: 3072
  num_attention_heads: 16
  num_key_value_heads: 8
  head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: true
  max_position_embeddings: 40960
Qwen/Qwen3-1.7B:
  model_type: qwen3
  num_hidden_layers: 28
  hidden_size: 2048
  intermediate_size: 6144
  num_attention_heads: 16
  num_key_value_heads: 8
  head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: true
  max_position_embeddings: 40960
Qwen/Qwen3-4B:
  model_type: qwen3
  num_hidden_layers: 36
  hidden_size: 2560
  intermediate_size: 9728
  num_attention_heads: 32
  num_key_value_heads: 8
  head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: true
  max_position_embeddings: 40960
Qwen/Qwen3-8B:
  model_type: qwen3
  num_hidden_layers: 36
  hidden_size: 4096
  intermediate_size: 12288
  num_attention_heads: 32
  num_key_value_heads: 8
  head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: false
  max_position_embeddings: 40960
Qwen/Qwen3-14B:
  model_type: qwen3
  num_hidden_layers: 40
  hidden_size: 5120
  intermediate_size: 17408
  num_attention_heads: 40
  num_key_value_heads: 8
  head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: false
  max_position_embeddings: 40960
Qwen/Qwen3-32B:
  model_type: qwen3
  num_hidden_layers: 64
  hidden_size: 5120
  intermediate_size: 25600
  num_attention_heads: 64
  num_key_value_heads: 8
  head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: false
  max_position_embeddings: 40960
HuggingFaceTB/SmolLM2-135M-Instruct:
  model_type: llama
  num_hidden_layers: 30
  hidden_size: 576
  intermediate_size: 1536
  num_attention_heads: 9
  num_key_value_heads: 3
  vocab_size: 49152
  tie_word_embeddings: true
  max_position_embeddings: 8192
HuggingFaceTB/SmolLM2-360M-Instruct:
  model_type: llama
  num_hidden_layers: 32
  hidden_size: 960
  intermediate_size: 2560
  num_attention_heads: 15
  num_key_value_heads: 5
  vocab_size: 49152
  tie_word_embeddings: true
  max_position_embeddings: 8192
HuggingFaceTB/SmolVLM-256M-Instruct:
  model_type: idefics3
  scale_factor: 4
  tie_word_embeddings: false
  text_config:
    model_type: llama
    num_hidden_layers: 30
    hidden_size: 576
    intermediate_size: 1536
    num_attention_heads: 9
    num_key_value_heads: 3
    vocab_size: 49280
    tie_word_embeddings: false
    max_position_embeddings: 8192
    pad_token_id: 2
  vision_config:
    num_hidden_layers: 12
    hidden_size: 768
    intermediate_size: 3072
    num_attention_heads: 12
    image_size: 512
    patch_size: 16
