"""An agent on OpenAI's own client. It drafts an answer, and then checks it.

python run.py env=agent env.agent=examples.agents.plain_client.solve sampling.max_tokens=64
"""

from openai import OpenAI


def solve(task, base_url, api_key):
    messages = [{"role": "user", "content": task.prompt_text}]
    with OpenAI(base_url=base_url, api_key=api_key) as client:

        def ask():
            return client.chat.completions.create(model="policy", messages=messages, max_tokens=24).choices[0].message

        messages += [ask(), {"role": "user", "content": f"Check that, and answer again. {task.prompt_text}"}]
        return ask().content
