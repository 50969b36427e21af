- name: "number-{{ number }}"
  rows: numbers.csv
  input: "Label #{{ number }}#."
  expect:
    - equals: "{{ label }}"
