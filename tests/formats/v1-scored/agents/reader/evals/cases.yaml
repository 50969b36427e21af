- name: reads-the-note
  input: What does note.txt say?
  files: fixtures/note
  expect: [{contains: hello}, {called: read_file}]
