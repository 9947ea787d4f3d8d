# Settings of this node; see docs/settings.md.

port: 7400
api:
  port: 0
name: Format 1
didMethod: wba
