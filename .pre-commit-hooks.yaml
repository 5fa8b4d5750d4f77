# Name your own folders in `args`. Policy is judged as a whole, so the hooks are not given the changed files.
- id: cotenant-check
  name: Check Cotenant policy
  description: Refuses policy that admission would refuse.
  language: python
  entry: cotenant check
  args: [-f, policy]
  files: ^policy/
  pass_filenames: false
- id: cotenant-diff
  name: Preview Cotenant policy
  description: Before a push, shows what the policy would change on the current context's cluster.
  language: python
  entry: cotenant diff
  args: [-f, policy, --live]
  files: ^policy/
  pass_filenames: false
  stages: [pre-push]
  verbose: true
