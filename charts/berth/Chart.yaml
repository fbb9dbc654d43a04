apiVersion: v2
name: berth
description: An admission webhook that places workloads, and proves that they can be scheduled and rolled out
type: application
version: 0.1.0
appVersion: 0.1.0
# The -0 admits versions with a suffix, such as v1.34.1-gke.100.
kubeVersion: ">=1.33.0-0"
