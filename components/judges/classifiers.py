"""Frozen Hugging Face models that read text and give numbers: reward models, process reward models and embedders."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from components.errors import ConfigError
from components.judges.encoding import encode_dialogue
from components.judges.loading import batches, context_of, load_frozen
from components.judges.question import inert
from components.judges.spec import RewardModelSpec
from components.types import Task

Encoded = dict[str, list[int]]


class _Frozen:
    def __init__(self, spec: RewardModelSpec, kind: Any, **options: str) -> None:
        self._spec = spec
        self._model, self._tokenizer = load_frozen(kind, spec.path, spec.device, spec.trust_remote_code, **options)
        self._context = context_of(self._model, self._tokenizer)

    @torch.no_grad()
    def _run(self, rows: Sequence[Encoded], read: Callable[[Any], Tensor]) -> list[Tensor]:
        # A decoder finds a sequence's end by its padding token, so without one each goes alone.
        padding = getattr(self._model.config.get_text_config(), "pad_token_id", None)
        found: dict[int, Tensor] = {}
        for batch in batches([len(row["input_ids"]) for row in rows], 0 if padding is None else self._spec.max_tokens):
            inputs = {
                name: pad_sequence(
                    [torch.tensor(rows[place][name]) for place in batch],
                    batch_first=True,
                    padding_value=(padding or 0) if name == "input_ids" else 0,
                ).to(self._model.device)
                for name in rows[0]
            }
            found |= zip(batch, read(self._model(**inputs)).float().cpu(), strict=True)
        return [found[place] for place in range(len(rows))]

    def _log_odds(self, logits: Tensor, label: int) -> Tensor:
        """Return a single output as it is or, of several classes, the log-odds of `label` against the others."""
        if len(logits) == 1:
            return logits[0]
        if not -len(logits) <= label < len(logits):
            raise ConfigError(f"reward.label={label}, but {self._spec.path} has {len(logits)} classes, from 0.")
        others = torch.arange(len(logits)) != label % len(logits)
        return logits[label] - logits[others].logsumexp(dim=0)


class SequenceClassifier(_Frozen):
    def __init__(self, spec: RewardModelSpec) -> None:
        super().__init__(spec, transformers.AutoModelForSequenceClassification)

    def __call__(self, pairs: Sequence[tuple[Task, str]], label: int) -> list[tuple[float, bool]]:
        """The score of each response, and whether it had to be cut to fit."""
        if hasattr(self._model.config, "preference_temperature"):
            raise ConfigError(f"{self._spec.path} compares responses and scores none. Set reward=preference_model.")
        return [(self._log_odds(logits, label).item(), cut) for logits, cut in self._outputs(pairs)]

    def preferences(self, pairs: Sequence[tuple[Task, str]]) -> Tensor:
        """Return a square matrix, in which [a, b] is the probability that response a is preferred to b."""
        if not (temperature := getattr(self._model.config, "preference_temperature", None)):
            raise ConfigError(f"{self._spec.path} was not trained by algo=gpm. Set reward=reward_model.")
        vectors = torch.nn.functional.normalize(torch.stack([logits for logits, _ in self._outputs(pairs)]), dim=1)
        one_way = vectors[:, 0::2] @ vectors[:, 1::2].T
        return torch.sigmoid((one_way - one_way.T) / temperature)

    def _outputs(self, pairs: Sequence[tuple[Task, str]]) -> list[tuple[Tensor, bool]]:
        whole = [encode_dialogue(self._tokenizer, *pair) for pair in pairs]
        cut = [len(row["input_ids"]) > self._context for row in whole]
        rows = [
            encode_dialogue(self._tokenizer, *pair, truncation=True, max_length=self._context) if too_long else row
            for pair, row, too_long in zip(pairs, whole, cut, strict=True)
        ]
        return list(zip(self._run(rows, lambda output: output.logits), cut, strict=True))


class StepClassifier(_Frozen):
    """Labels the last token of each step, as the models of TRL's PRM trainer do."""

    def __init__(self, spec: RewardModelSpec) -> None:
        super().__init__(spec, transformers.AutoModelForTokenClassification)

    def __call__(self, pairs: Sequence[tuple[Task, Sequence[str]]], separator: str, label: int) -> list[list[float]]:
        """The probability that each step is good. Steps beyond the context get 0."""
        rows, ends = [], []
        for task, steps in pairs:
            tokens = [token for token in [self._tokenizer.bos_token_id] if token is not None]
            tokens += self._tokens(task.prompt_text)
            own = []
            for step in steps:
                tokens += self._tokens(inert(step)) + self._tokens(separator)
                own.append(len(tokens) - 1)
            rows.append({"input_ids": tokens[: self._context], "attention_mask": [1] * len(tokens[: self._context])})
            ends.append(own)
        return [
            [self._log_odds(logits[end], label).sigmoid().item() if end < self._context else 0.0 for end in own]
            for logits, own in zip(self._run(rows, lambda output: output.logits), ends, strict=True)
        ]

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


class Embedder(_Frozen):
    def __init__(self, spec: RewardModelSpec) -> None:
        super().__init__(spec, transformers.AutoModel, may_lack="pooler.")

    def __call__(self, texts: Sequence[str]) -> list[Tensor]:
        """The mean of the last hidden states, not normalised."""
        rows = [dict(self._tokenizer(text or " ", truncation=True, max_length=self._context)) for text in texts]
        states = self._run(rows, lambda output: output.last_hidden_state)
        return [each[: len(row["input_ids"])].mean(dim=0) for each, row in zip(states, rows, strict=True)]

    def unit_vectors(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width), whose products are cosines."""
        return torch.nn.functional.normalize(torch.stack(self(texts)).double(), dim=1).numpy()


class Reranker(_Frozen):
    """A cross-encoder, which reads a query and a passage together."""

    def __init__(self, spec: RewardModelSpec) -> None:
        super().__init__(spec, transformers.AutoModelForSequenceClassification)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The probability that each passage is relevant to its query."""
        rows = [dict(self._tokenizer(*pair, truncation=True, max_length=self._context)) for pair in pairs]
        return [self._log_odds(logits, -1).sigmoid().item() for logits in self._run(rows, lambda output: output.logits)]
