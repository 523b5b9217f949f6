# @package _global_
# Generated: prices to look up and orders to place in the sample shop of env=web_agent
data:
  _target_: components.data.generated.shop.ShopTasks
  problems: 120 # at most
  examples: 0 # solved ones before each prompt
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 128
