# @package _global_
# Generated: complaints whose cause the customer of env=simulated_user can reveal
data:
  _target_: components.data.generated.consultations.Consultations
  problems: 2000 # at most
  examples: 0 # solved ones before each prompt
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 128
