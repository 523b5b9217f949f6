# Tasks in a headless browser, on local pages; needs playwright and Chromium
# paper: Wei et al. 2025 (WebAgent-R1), arXiv 2505.16421
# checked: the authors' code
# deviation: Each turn is trained under the page that it saw, with its thinking. The code trains once on the final transcript, and masks thinking.
# deviation: The pages are static files and not WebArena's sites, the actions are fewer, and there is no behaviour cloning first.
defaults:
  - _self_
  - override /reward@_global_.reward: env
  - override /data@_global_.data: shop

_suggests_:
  episode.max_turns: 10
  episode.max_turn_tokens: 32
  episode.max_open: 16
  episode.patience: null

_target_: components.envs.web.agent.WebAgent
path: null # a folder of pages with an index.html; null is a made-up shop
placeholder: (an earlier page)
page_characters: 2000
action_timeout: 5.0 # seconds
sample: {_target_: components.data.generated.shop.pages} # the pages where there is no path
