# Two agents, a hub and a directory, to try things on: docs/guides/operating.md#containers has the commands.
# All four share one network and call each other at localhost, so they need no domain and no certificate.
name: anp

x-node: &node
  image: anp-node
  pull_policy: never
  environment:
    ANP_NODE_PASSPHRASE: ${ANP_NODE_PASSPHRASE:?set ANP_NODE_PASSPHRASE to a passphrase for the keys}
    ANP_NODE_HOST: 127.0.0.1
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped
  # Longer than shutdown.drain.
  stop_grace_period: 40s

x-beside-hub: &beside-hub
  <<: *node
  network_mode: service:hub

services:
  hub:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [start, --port, "7430", --api-port, "7431", --hub, anyone]
    volumes: [hub:/data]

  directory:
    <<: *beside-hub
    command: [start, --port, "7450", --api-port, "7451", --directory, anyone]
    volumes: [directory:/data]

  # It opens no port, and is reached through the hub.
  worker:
    <<: *beside-hub
    command: [start, --api-port, "7411", --via, "http://localhost:7430"]
    volumes: [worker:/data, ./worker:/etc/anp-node:ro]

  requester:
    <<: *beside-hub
    command: [start, --port, "7400", --api-port, "7401"]
    volumes: [requester:/data]

volumes:
  hub:
  directory:
  worker:
  requester:
