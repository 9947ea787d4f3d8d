#!/usr/bin/env node
// The build puts a bundle in place of this file: see rolldown.config.ts.
import './program.ts'
