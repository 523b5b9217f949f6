# Your own agent, written against the OpenAI API: env.agent=my_file.my_agent, or env.command='python my_agent.py'
_suggests_:
  sampling.max_tokens: 1024

_target_: components.envs.agents.agent.Agent
agent: null # function(task, base_url, api_key), plain or async. It returns a final answer for the run's reward, or a reward
command: null # gets OPENAI_BASE_URL, OPENAI_API_KEY and the prompt on its input, and prints the final answer
files: [] # what the command may read in the sandbox, besides the files that it names
limit_reward: 0.0 # for an episode that a limit has ended
sandbox: # of a command
  backend: auto # auto, bubblewrap or apptainer
  memory_mb: 4096
  processes: 64 # threads included
  disk_mb: 64
  output_kb: 1024
  workers: 32 # commands that run at the same time
  unsandboxed: false # true gives the command your own files, variables and network
