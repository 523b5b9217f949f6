"""Agents for tests. None imports anything of Baton."""

import json
import random
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

_WORDS = (" ", "\n", "é", "漢字", "<|im_end|>", "<|end|>", "12", "word", "${x}")


def post(base_url, api_key, path="chat/completions", **body):
    """The status and the JSON of the answer. OpenAI's client takes long to make."""
    data = body.pop("raw", None) or json.dumps(body).encode()
    request = urllib.request.Request(f"{base_url}/{path}", data, {"Authorization": f"Bearer {api_key}"})
    try:
        with urllib.request.urlopen(request) as answer:
            return answer.status, json.load(answer)
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)


def chat(base_url, api_key, messages, **options):
    status, body = post(base_url, api_key, messages=messages, **options)
    assert status == 200, body
    return body["choices"][0]["message"]


def user(text):
    return {"role": "user", "content": text}


def random_agent(task, base_url, api_key):
    """Appends, rewrites its history, starts afresh and calls in parallel. The task and the replies decide which."""
    rng, messages = random.Random(task.id), [user(task.prompt_text)]

    def text():
        return "".join(rng.choices(_WORDS, k=rng.randint(1, 4)))

    def ask(history, delay=0):
        end = time.perf_counter() + delay * random.random()
        while time.perf_counter() < end:  # Parallel calls arrive in another order each time.
            pass
        return chat(base_url, api_key, history, max_tokens=4)

    reply = ask(messages)
    for _ in range(rng.randint(1, 3)):
        rng.seed(f"{rng.random()}{reply['content']}")
        move = rng.choice(["append", "append", "edit", "summarise", "parallel", "complete"])
        if move == "parallel":
            branches = [[*messages, reply, user(f"{side}{text()}")] for side in "ab"] + [[user(f"c{text()}")]]
            with ThreadPoolExecutor(3) as pool:
                messages, reply = rng.choice(list(zip(branches, pool.map(ask, branches, [0.01] * 3), strict=True)))
        elif move == "complete":
            _, body = post(base_url, api_key, "completions", prompt=f"{text()}:", max_tokens=4, stop="7", n=2)
            messages += [reply, user(body["choices"][1]["text"] + "?")]
            reply = ask(messages)
        else:
            last = reply | {"content": reply["content"] + "!"} if move == "edit" else reply
            messages = [user(text() + reply["content"])] if move == "summarise" else [*messages, last, user(text())]
            reply = ask(messages)
    return reply["content"]


def twice(task, base_url, api_key):
    first = chat(base_url, api_key, [user(task.prompt)], max_tokens=2)
    return chat(base_url, api_key, [user(task.prompt), first, user(task.prompt)], max_tokens=2)["content"]
