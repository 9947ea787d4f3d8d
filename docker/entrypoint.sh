#!/bin/sh
set -eu

# Without one, the keys would be sealed under a secret that goes with the container.
if [ -z "${ANP_NODE_PASSPHRASE:-}${ANP_NODE_PASSPHRASE_FILE:-}" ]; then
  echo 'error: this image needs a passphrase for the keys' >&2
  echo 'Set ANP_NODE_PASSPHRASE, or mount a secret and name it in ANP_NODE_PASSPHRASE_FILE. Keep a copy of it.' >&2
  exit 2
fi

# A link, since a ConfigMap is kept up to date only where it is mounted as a whole folder.
if [ -e /etc/anp-node/anp-node.yaml ]; then
  ln -sf /etc/anp-node/anp-node.yaml "$ANP_NODE_HOME/anp-node.yaml"
fi

exec anp-node "$@"
