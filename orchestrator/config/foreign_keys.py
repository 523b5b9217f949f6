"""What to type in place of the commonest settings of TRL and verl. `docs/moving.md` has the whole table."""

OURS = {
    "steps": ("max_steps", "total_training_steps", "total_epochs", "num_train_epochs"),
    "batch.prompts": ("train_batch_size", "generation_batch_size"),
    "batch.samples": ("num_generations", "rollout.n"),
    "batch.max_tokens": ("per_device_train_batch_size", "gradient_accumulation_steps", "ppo_max_token_len_per_gpu"),
    "batch.updates": ("ppo_mini_batch_size",),
    "batch.epochs": ("num_iterations", "ppo_epochs"),
    "sampling.max_tokens": ("max_completion_length", "max_response_length"),
    "model.max_prompt_tokens": ("max_prompt_length",),
    "model.path": ("model_name_or_path",),
    "model.quantize": ("load_in_4bit", "bnb_4bit_quant_type"),
    "model.lora.rank": ("use_peft", "lora_r", "lora_rank"),
    "model.lora.targets": ("lora_target_modules",),
    "model.lora.rslora": ("use_rslora",),
    "model.lora.dora": ("use_dora",),
    "optim.lr": ("learning_rate",),
    "optim.warmup": ("warmup_steps", "warmup_ratio", "lr_warmup_steps"),
    "algo": ("adv_estimator", "loss_type"),
    "algo.beta": ("kl_loss_coef", "kl_coef"),
    "data.path": ("train_files",),
    "data.validation_path": ("val_files",),
    "reward._target_": ("reward_funcs", "custom_reward_function.path", "custom_reward_function.name"),
    "eval.every": ("eval_steps", "test_freq"),
    "checkpoint.every": ("save_steps", "save_freq"),
    "run_dir": ("output_dir",),
    "logger": ("report_to", "trainer.logger"),
    "hardware.devices": ("n_gpus_per_node",),
    "hardware.offload": ("param_offload", "optimizer_offload"),
}
VERL_SECTIONS = ("actor_rollout_ref.", "algorithm.", "trainer.")


def foreign_advice(typed: str) -> str | None:
    ours = next((key for key, theirs in OURS.items() if any(f".{typed}".endswith(f".{each}") for each in theirs)), None)
    if not ours and not typed.startswith(VERL_SECTIONS):
        return None
    nearest = f" Baton's nearest is {ours}." if ours else ""
    return f"{typed} is a setting of TRL or verl.{nearest} docs/moving.md has a table from theirs to ours."
