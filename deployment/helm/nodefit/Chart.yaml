apiVersion: v2
name: nodefit
description: Finds the hardware on each node, hands it to pods without privileges, and describes it on the Node.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [device-plugin, hardware, node-feature-discovery]
