---
apiVersion: v2
name: dra-driver-nvidia-gpu
description: The lab's stand-in for the chart of NVIDIA's DRA driver
version: 0.5.0
appVersion: 0.5.0
kubeVersion: ">=1.32.0-0"
