checks:
  - max_words: 1
