"""A judge in this process. It computes the log-probability of each allowed verdict, and takes the likeliest."""

from collections.abc import Sequence

import torch

from components.judges.loading import context_of, fix_date, loading, place_of
from components.judges.question import Question, Verdict
from components.judges.spec import JudgeSettings
from components.models.chat.prompts import PromptFormat
from components.models.loading import load_model, load_tokenizer
from components.models.policy import Policy
from components.models.spec import ModelSpec
from components.types import Author, Episode, Task


class LocalJudge:
    def __init__(self, judge: JudgeSettings) -> None:
        spec = ModelSpec(
            str(judge.model), template_args=judge.chat_template_args, trust_remote_code=judge.trust_remote_code
        )
        device, dtype = place_of(judge.device)
        with loading("judge.model", spec.path):
            tokenizer, model = load_tokenizer(spec), load_model(spec, dtype, seed=0)
        fix_date(tokenizer)
        self._model = Policy(model, dtype).requires_grad_(False).place(device)
        self._text = PromptFormat(tokenizer, spec, stop_tokens=())
        self._context = context_of(model, tokenizer)

    def ask(self, questions: Sequence[Question]) -> list[Verdict]:
        return [self._verdict(question) for question in questions]

    @torch.no_grad()
    def _verdict(self, question: Question) -> Verdict:
        # As the start of a reply, so that the template writes what precedes an answer, such as closed thinking.
        opening = {"role": "assistant", "content": f'{{"{question.key}": "'}
        task = Task("", [{"role": "user", "content": question.prompt(explain=False)}, opening])
        (prompt,) = self._text.encode([task])
        replies = []
        for choice in question.choices:
            replies.append(reply := Episode(task))
            reply.append(prompt, Author.PROMPT)
            reply.demonstrate(self._text.tokens(f'{choice}"}}'))
        if (longest := max(len(reply.token_ids) for reply in replies)) > self._context:
            if shorter := question.shortened():
                return self._verdict(shorter)
            return Verdict(None, 0, f"cannot read {longest} tokens, since its context holds {self._context}")
        logprobs = self._model(replies).split([reply.length for reply in replies])
        return Verdict(question.choices[int(torch.stack([each.sum() for each in logprobs]).argmax())], longest)
