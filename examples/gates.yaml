# What a candidate must pass. In a real suite, the replay's command is your agent, given {prompt} as its instructions.
validate:
  - [test, -s, "{dir}/SKILL.md"]
replay:
  command: [cat, "{prompt}"]
  cases:
    - name: asks for the order
      input: I want my money back
      expect: { contains: order number }
