"""Lightning callbacks as a user would write them, named by `_target_` in tests."""

import os
import signal
import sys
from pathlib import Path

import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger

import baton

SEEN = []
"""What `Witness` has seen in this process."""


class Witness(Callback):
    def on_train_start(self, trainer, pl_module):
        prompt = pl_module.tokenizer("1+1=", return_tensors="pt").input_ids.to(pl_module.device)
        generated = pl_module.model.generate(prompt, min_new_tokens=2, max_new_tokens=2, do_sample=False)
        lengths = (trainer.max_steps, trainer.estimated_stepping_batches, trainer.num_training_batches)
        SEEN.append(("start", trainer.global_step, lengths, generated.shape[1] - prompt.shape[1]))

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        rewards = [episode.score.reward for episode in outputs["episodes"]]
        assert sum(len(group.episodes) for group in outputs["groups"]) == len(rewards)
        assert trainer.callback_metrics["reward/mean"] == trainer.logged_metrics["reward/mean"]
        assert trainer.callback_metrics["reward/mean"] == outputs["metrics"]["reward/mean"]
        SEEN.append(("step", trainer.global_step, batch_idx, batch))
        norm = torch.stack([weight.detach().norm() for weight in pl_module.parameters()]).norm()
        pl_module.log_dict({"mine/reward": sum(rewards) / len(rewards), "mine/norm": norm}, on_step=True)
        pl_module.model.train()
        if trainer.global_step == 1:
            pl_module.add_tasks([baton.Task("added", "9+9+9=", "27")])

    def on_validation_batch_end(self, trainer, pl_module, outputs, batch, batch_idx, dataloader_idx=0):
        assert not pl_module.model.training
        self.log("eval/problems", len(outputs["problems"]))

    def on_validation_end(self, trainer, pl_module):
        SEEN.append(("sanity" if trainer.sanity_checking else "validation", trainer.global_step))

    def on_test_end(self, trainer, pl_module):
        SEEN.append(("test", trainer.global_step, "test/pass_at_1" in trainer.callback_metrics))

    def on_train_end(self, trainer, pl_module):
        trainer.logger.log_metrics({"mine/last": trainer.global_step})


class Faulty(Callback):
    """Counts its calls. If there is a file such as `fault_validation_2`, it runs the code in it there, once."""

    def __init__(self):
        self.calls = 0

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state_dict):
        self.calls = state_dict["calls"]

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self._act(f"start_{batch}", trainer, pl_module)

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        self._act(f"end_{batch}", trainer, pl_module)

    def on_validation_end(self, trainer, pl_module):
        self._act(f"validation_{trainer.global_step}", trainer, pl_module)

    def _act(self, place, trainer, pl_module):
        self.calls += 1
        pl_module.log("mine/calls", self.calls)
        if (file := Path(f"fault_{place}")).exists():
            code = file.read_text()
            file.unlink()
            exec(code, {"os": os, "signal": signal, "sys": sys, "torch": torch, **locals()})


class Samples(Callback):
    """Logs text with each logger's own methods."""

    def on_train_end(self, trainer, pl_module):
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_text("samples", "a response", trainer.global_step)
            elif isinstance(logger, WandbLogger):
                logger.log_text("samples", columns=["response"], data=[["a response"]])


class BeforeTheOptimiser(Callback):
    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        pl_module.log("mine/norm", 1.0)
