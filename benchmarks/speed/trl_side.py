"""TRL's GRPOTrainer with Baton's prompts, reward, loss, precision and optimiser settings."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.speed.setting import Setting
from components.types import Episode, Task
from orchestrator.config.job import Job

_MICRO_BATCH_TOKENS = {False: 2100, True: 12_288}
"""On a CPU and on a GPU: enough for large products, and little enough for the memory."""


def train(
    setting: Setting, job: Job, tasks: Sequence[Task], is_enough: Callable[[Any], bool], weights: str | None = None
) -> dict[str, list[float]]:
    """Each step's start, its seconds and its tokens. `is_enough` gets the model after each step, off the clock.

    `weights` is the dtype that they are kept in. By default it is the one that they compute in, which is fastest.
    """
    import torch
    from datasets import Dataset
    from transformers import AutoTokenizer, TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    figures: dict[str, list[float]] = {"starts": [], "seconds": [], "generated": []}
    scorer = job.scorer()

    def reward(completions: Any, completion_ids: Any, number: Any, **unused: Any) -> list[float | None]:
        figures["generated"].append(sum(map(len, completion_ids)))
        rows = enumerate(zip(number, completions, strict=True), start=len(figures["generated"]) * len(number))
        episodes = [Episode(tasks[index], seed, response=said[0]["content"]) for seed, (index, said) in rows]
        scorer.score(episodes)
        return [episode.score.reward for episode in episodes]

    class Clock(TrainerCallback):
        def on_step_begin(self, *arguments: Any, **unused: Any) -> None:
            figures["starts"].append(time.perf_counter())

        def on_step_end(self, settings: Any, state: Any, control: Any, model: Any, **unused: Any) -> None:
            if setting.gpu:
                torch.cuda.synchronize()
            figures["seconds"].append(time.perf_counter() - figures["starts"][-1])
            control.should_training_stop = is_enough(model)

    rows = [{"prompt": [{"role": "user", "content": task.prompt}], "number": index} for index, task in enumerate(tasks)]
    tokenizer = AutoTokenizer.from_pretrained(job.model.path)
    longest = max(len(tokenizer.apply_chat_template(row["prompt"])["input_ids"]) for row in rows[:64])
    longest += job.sampling.max_tokens
    episodes = job.batch.prompts * job.batch.samples
    options = dict(setting.trl or {})
    most_tokens = options.pop("micro_batch_tokens", _MICRO_BATCH_TOKENS[setting.gpu])
    fitting = (size for size in range(1, episodes + 1) if size * longest <= most_tokens)
    micro_batch = max((size for size in fitting if episodes % size == 0), default=1)
    vllm = {"use_vllm": True, "vllm_mode": "colocate", "vllm_max_model_length": longest + 16} if setting.vllm else {}
    settings = GRPOConfig(
        output_dir=str(Path(setting.folder) / "trl"),
        max_steps=1000,
        seed=job.seed,
        num_generations=job.batch.samples,
        max_completion_length=job.sampling.max_tokens,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=episodes // micro_batch,
        loss_type="grpo",
        learning_rate=job.optim.lr,
        lr_scheduler_type="constant",
        use_cpu=not setting.gpu,
        bf16=setting.precision == "bfloat16",
        gradient_checkpointing=False,
        model_init_kwargs={"dtype": weights or setting.precision},
        save_strategy="no",
        report_to=[],
        **vllm,
        **options,
    )
    GRPOTrainer(job.model.path, reward, settings, Dataset.from_list(rows), callbacks=[Clock()]).train()
    scorer.close()
    return figures
