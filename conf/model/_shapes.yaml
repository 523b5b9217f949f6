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
Qwen/Qwen3-30B-A3B:
  model_type: qwen3_moe
  num_hidden_layers: 48
  hidden_size: 2048
  intermediate_size: 6144
  moe_intermediate_size: 768
  num_experts: 128
  num_experts_per_tok: 8
  norm_topk_prob: true
  num_attention_heads: 32
  num_key_value_heads: 4
  head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: false
  max_position_embeddings: 40960
Qwen/Qwen3-Next-80B-A3B-Instruct:
  model_type: qwen3_next
  num_hidden_layers: 48
  full_attention_interval: 4
  hidden_size: 2048
  intermediate_size: 5120
  moe_intermediate_size: 512
  shared_expert_intermediate_size: 512
  num_experts: 512
  num_experts_per_tok: 10
  num_attention_heads: 16
  num_key_value_heads: 2
  head_dim: 256
  linear_num_key_heads: 16
  linear_num_value_heads: 32
  linear_key_head_dim: 128
  linear_value_head_dim: 128
  vocab_size: 151936
  tie_word_embeddings: false
  max_position_embeddings: 262144
Qwen/Qwen3.5-9B:
  model_type: qwen3_5
  tie_word_embeddings: false
  text_config:
    num_hidden_layers: 32
    full_attention_interval: 4
    hidden_size: 4096
    intermediate_size: 12288
    num_attention_heads: 16
    num_key_value_heads: 4
    head_dim: 256
    linear_num_key_heads: 16
    linear_num_value_heads: 32
    linear_key_head_dim: 128
    linear_value_head_dim: 128
    vocab_size: 248320
    max_position_embeddings: 262144
  vision_config:
    depth: 27
    hidden_size: 1152
    intermediate_size: 4304
    num_heads: 16
    out_hidden_size: 4096
    num_position_embeddings: 2304
    patch_size: 16
Qwen/Qwen3-VL-2B-Instruct:
  model_type: qwen3_vl
  tie_word_embeddings: true
  text_config:
    num_hidden_layers: 28
    hidden_size: 2048
    intermediate_size: 6144
    num_attention_heads: 16
    num_key_value_heads: 8
    head_dim: 128
    vocab_size: 151936
    tie_word_embeddings: true
    max_position_embeddings: 262144
  vision_config:
    depth: 24
    deepstack_visual_indexes: [5, 11, 17]
    hidden_size: 1024
    intermediate_size: 4096
    num_heads: 16
    out_hidden_size: 2048
    num_position_embeddings: 2304
    patch_size: 16
openai/gpt-oss-20b:
  model_type: gpt_oss
  num_hidden_layers: 24
  hidden_size: 2880
  intermediate_size: 2880
  num_local_experts: 32
  num_experts_per_tok: 4
  num_attention_heads: 64
  num_key_value_heads: 8
  head_dim: 64
  sliding_window: 128
  vocab_size: 201088
  tie_word_embeddings: false
  max_position_embeddings: 131072
google/gemma-3-4b-it:
  model_type: gemma3
  mm_tokens_per_image: 256
  text_config:
    num_hidden_layers: 34
    hidden_size: 2560
    intermediate_size: 10240
    num_attention_heads: 8
    num_key_value_heads: 4
    head_dim: 256
    sliding_window: 1024
    vocab_size: 262208
    max_position_embeddings: 131072
  vision_config:
    num_hidden_layers: 27
    hidden_size: 1152
    intermediate_size: 4304
    num_attention_heads: 16
    image_size: 896
    patch_size: 14
    vision_use_head: false
google/gemma-4-E2B-it:
  model_type: gemma4
  text_config:
    num_hidden_layers: 35
    layer_types: [
      sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
      sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
      sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
      sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
      sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
      sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
      sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
    ]
    num_kv_shared_layers: 20
    hidden_size: 1536
    hidden_size_per_layer_input: 256
    intermediate_size: 6144
    use_double_wide_mlp: true
    num_attention_heads: 8
    num_key_value_heads: 1
    head_dim: 256
    global_head_dim: 512
    sliding_window: 512
    final_logit_softcapping: 30.0
    vocab_size: 262144
    max_position_embeddings: 131072
  vision_config:
    num_hidden_layers: 16
    hidden_size: 768
    intermediate_size: 3072
    num_attention_heads: 12
    patch_size: 16
  audio_config:
    num_hidden_layers: 12
    hidden_size: 1024
    num_attention_heads: 8
google/gemma-4-26B-A4B-it:
  model_type: gemma4
  text_config:
    num_hidden_layers: 30
    hidden_size: 2816
    hidden_size_per_layer_input: 0
    intermediate_size: 2112
    enable_moe_block: true
    moe_intermediate_size: 704
    num_experts: 128
    top_k_experts: 8
    num_attention_heads: 16
    num_key_value_heads: 8
    num_global_key_value_heads: 2
    attention_k_eq_v: true
    head_dim: 256
    global_head_dim: 512
    sliding_window: 1024
    use_bidirectional_attention: vision
    final_logit_softcapping: 30.0
    vocab_size: 262144
    max_position_embeddings: 262144
  vision_config:
    num_hidden_layers: 27
    hidden_size: 1152
    intermediate_size: 4304
    num_attention_heads: 16
    num_key_value_heads: 16
    head_dim: 72
    patch_size: 16
zai-org/GLM-4.5-Air:
  model_type: glm4_moe
  num_hidden_layers: 46
  first_k_dense_replace: 1
  hidden_size: 4096
  intermediate_size: 10944
  moe_intermediate_size: 1408
  n_routed_experts: 128
  n_shared_experts: 1
  num_experts_per_tok: 8
  num_attention_heads: 96
  num_key_value_heads: 8
  head_dim: 128
  attention_bias: true
  vocab_size: 151552
  tie_word_embeddings: false
  max_position_embeddings: 131072
mistralai/Mistral-Small-3.1-24B-Instruct-2503:
  model_type: mistral3
  tie_word_embeddings: false
  text_config:
    model_type: mistral
    num_hidden_layers: 40
    hidden_size: 5120
    intermediate_size: 32768
    num_attention_heads: 32
    num_key_value_heads: 8
    head_dim: 128
    sliding_window: null
    vocab_size: 131072
    max_position_embeddings: 131072
  vision_config:
    model_type: pixtral
    num_hidden_layers: 24
    hidden_size: 1024
    intermediate_size: 4096
    num_attention_heads: 16
    image_size: 1540
    patch_size: 14
microsoft/phi-4:
  model_type: phi3
  num_hidden_layers: 40
  hidden_size: 5120
  intermediate_size: 17920
  num_attention_heads: 40
  num_key_value_heads: 10
  vocab_size: 100352
  tie_word_embeddings: false
  max_position_embeddings: 16384
allenai/Olmo-3-7B-Instruct:
  model_type: olmo3
  num_hidden_layers: 32
  hidden_size: 4096
  intermediate_size: 11008
  num_attention_heads: 32
  num_key_value_heads: 32
  sliding_window: 4096
  vocab_size: 100278
  tie_word_embeddings: false
  max_position_embeddings: 65536
HuggingFaceTB/SmolLM3-3B:
  model_type: smollm3
  num_hidden_layers: 36
  no_rope_layer_interval: 4
  hidden_size: 2048
  intermediate_size: 11008
  num_attention_heads: 16
  num_key_value_heads: 4
  vocab_size: 128256
  tie_word_embeddings: true
  max_position_embeddings: 65536
LiquidAI/LFM2-1.2B:
  model_type: lfm2
  num_hidden_layers: 16
  full_attn_idxs: [2, 5, 8, 10, 12, 14]
  hidden_size: 2048
  intermediate_size: 12288
  block_auto_adjust_ff_dim: true
  num_attention_heads: 32
  num_key_value_heads: 8
  vocab_size: 65536
  tie_word_embeddings: true
  max_position_embeddings: 128000
