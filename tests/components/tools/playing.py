"""A scripted policy in the real arena, under chat templates that write tools as the real ones do."""

from contextlib import contextmanager

from components.engines.base import Completion, Decoding, NoEngine
from components.engines.stopping import StoppingEarly
from components.envs.base import Limits
from components.envs.dialogue import DialogueSetup
from components.envs.event_loop import EnvLoop
from components.envs.replies import Replies
from components.envs.tool_use import ToolUse
from components.models.chat.dialogue import DialogueFormat
from components.models.chat.prompts import PromptFormat
from components.models.spec import ModelSpec
from components.models.tiny import tiny_tokenizer
from components.rollouts.base import GroupRequest
from components.rollouts.episode_builder import EpisodeBuilder
from components.types import Author, StopReason, Task

TASK = Task("t", "Question?", "42")


def template(call=None, *, tool_checks=""):
    offer = "{% if tools %}<offered>{{ tools | tojson }}</offered>{% endif %}" if call else ""
    return (
        offer + "{% for m in messages %}" + tool_checks + "<{{ m.role }}>{{ m.content }}"
        "{% for c in m.tool_calls or [] %}" + (call or "") + "{% endfor %}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<assistant>{% endif %}"
    )


TEMPLATES = {
    "plain": template(),
    "hermes": template("<tool_call>\n{{ c.function | tojson }}\n</tool_call>"),
    "llama": template('{"name": "{{ c.function.name }}", "parameters": {{ c.function.arguments | tojson }}}'),
    "mistral": template(
        "[TOOL_CALLS] [{{ c.function | tojson }}]",
        tool_checks="{% if m.role == 'tool' and m.tool_call_id | length != 9 %}{{ raise_exception('id') }}{% endif %}",
    ),
    "qwen_xml": template("<tool_call>\n<function={{ c.function.name }}>\n</function>\n</tool_call>"),
    "unknown": template("<tool_call>{{ c.function.name }}<arg_key></tool_call>"),
    "no system": template(tool_checks="{% if m.role == 'system' %}{{ raise_exception('no system') }}{% endif %}"),
}


def text_of(name="plain", **spec):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = TEMPLATES[name]
    return PromptFormat(tokenizer, ModelSpec("builtin:tiny", **spec), {tokenizer.eos_token_id})


PLAIN = text_of()


@contextmanager
def started(tools, text=PLAIN, **settings):
    env = ToolUse(tools, **settings)
    try:
        env.check([TASK])
        env.start(text)
        yield env
    finally:
        env.close()
        env.shut_down()


class Scripted(NoEngine):
    """Each episode's replies, by its seed. Like vLLM's server, it runs on past a stop string."""

    def __init__(self, text, scripts):
        self._text, self._scripts = text, [list(script) for script in scripts]
        self._unsaid, self._done, self._tickets = {}, [], 0

    def submit(self, requests):
        for request in requests:
            context, rest = self._unsaid.pop(request.dialogue, ((), []))
            if context != request.prompt or not rest:
                rest = [*self._text.tokens(self._scripts[request.dialogue].pop(0)), self._text.end_token]
            said, self._tickets = rest[: request.decoding.max_tokens], self._tickets + 1
            self._unsaid[request.dialogue] = ((*request.prompt, *said), rest[len(said) :])
            self._done.append(Completion(self._tickets, said, [-1.0] * len(said), [0] * len(said), StopReason.STOP))
        return [done.ticket for done in self._done[-len(requests) :]]

    def poll(self):
        done, self._done = self._done, []
        return done


def play(env, *scripts, text=PLAIN, task=TASK, **limits):
    builder, decoding = EpisodeBuilder(text, 4096, 2048), Decoding(2048)
    replies = Replies(text, Limits(**limits), tuple(env.stop))
    arena, played = (
        EnvLoop(StoppingEarly(Scripted(text, scripts)), env, DialogueSetup(builder, DialogueFormat(text), replies)),
        [],
    )
    try:
        for episode in builder.open([GroupRequest(task, list(range(len(scripts))), decoding)])[0].episodes:
            arena.submit(episode, None, decoding, None)
        while arena.busy:
            played += [episode for (episode,) in arena.poll()]
    finally:
        arena.close()
    return sorted(played, key=lambda episode: episode.seed)


def written_by(author: Author, episode, text=PLAIN):
    tokens = [token for token, who in zip(episode.tokens, episode.authors, strict=True) if who == author]
    return text.decode([*tokens, text.end_token])
