# The keys of an LLM judge
model: null # a hub id or a folder; with url, the server's name for it
url: null # of an OpenAI-compatible server, such as http://localhost:8000/v1; null runs the model in the training process
api_key_env: null # the name of the variable that holds the key
explain: false # true has it give reasons before its verdict
constrained: true # ask the server for JSON that fits a schema
max_tokens: 512 # of a reply, its thinking included
concurrency: 16 # requests at a time, in the whole run
retries: 4
timeout: 120.0 # seconds for one whole request
options: {} # more fields of the request; null takes one out
template_args: {} # for its chat template, such as {enable_thinking: false}
cache_dir: null # keeps verdicts between runs; they are always kept in memory
device: null # of a local judge; null is the controller's
trust_remote_code: false
