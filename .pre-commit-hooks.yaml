- id: mem-check
  name: Check the memory
  description: Stops conflict markers, secrets, repeated ids and unreadable scopes in memweave's files.
  entry: mem check --staged
  language: python
  files: \.(md|markdown)$
  pass_filenames: false
