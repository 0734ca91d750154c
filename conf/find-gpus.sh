#!/bin/sh
# Tells Spark which GPUs this executor has.
printf '{"name": "gpu", "addresses": [%s]}\n' "$(nvidia-smi --query-gpu=index --format=csv,noheader | sed 's/.*/"&"/' | paste -sd, -)"
