#!/usr/bin/env node
import "@agentbus/cli";
