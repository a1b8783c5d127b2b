apiVersion: v2
name: threadle
description: Durable workflows for teams of AI agents
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
