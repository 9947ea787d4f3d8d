# The settings of the worker in compose.yaml. A change here is in force within seconds.
name: Shouter
offers:
  shout:
    description: Turns text into capitals
    exec: tr a-z A-Z
    allow: [anyone]
