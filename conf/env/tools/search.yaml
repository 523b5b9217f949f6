# BM25 search over your corpus: add env.tools.search.path=FILE_OR_FOLDER
search:
  _target_: components.tools.search.Search
  path: null # a table with a passage in each row, or a folder of .txt, .md and .rst files
  top_k: 3
  text_column: null # null looks for the usual names
  title_column: null
  sheet: null # of a workbook with several
  encoding: null # null detects UTF-8, UTF-16, UTF-32 and Windows-1252
  passage_words: null # a longer text becomes several passages; null is 100 for a folder's files, and keeps rows whole
