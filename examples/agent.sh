#!/bin/sh
# The node runs it once for each task: anp-node offer add shout --exec ./agent.sh --allow WHO
set -eu
tr '[:lower:]' '[:upper:]'
