# The keys that all tool environments share
defaults:
  - _self_
  - tools: []

tools: {} # by name: env.tools.NAME._target_=my_file.my_function, or Baton's own with env/tools=[python,search]
format: auto # auto (the chat template's own), hermes, llama, mistral, qwen_xml or tags
tags: {} # by tool, its opening and closing tag; <NAME> and </NAME> by default
result: "<result>{result}</result>" # what follows a call in the tags format
usage: "{usage}" # joins the system prompt: {usage} is Baton's text and {tools} the list of tools; null says nothing
examples: [] # pairs of a question and a reply, shown as earlier turns
answer: marked # a reply without a call is a void turn unless it has an answer of this kind: any, marked, boxed, or tagged with <answer>
reminder: null # the message that follows a void turn; null ends the episode
max_calls: 8 # in one reply
max_result_tokens: 500 # for a reply's results together; keep it below episode.max_observation_tokens
