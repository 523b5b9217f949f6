# @package _global_
# Generated: the next sentence of made-up stories, or of a text file's paragraphs
data:
  _target_: components.data.generated.segments.Segments
  path: null
  encoding: null # of a file that is not Unicode, such as cp1252
  context: 8 # sentences before it
  middle_share: 0.3 # of tasks that also show the sentence after it
  problems: 2000 # at most
  examples: 2 # solved ones before each prompt
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 32
