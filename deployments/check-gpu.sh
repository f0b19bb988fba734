#!/usr/bin/env bash
# Usage, from a checkout: deployments/check-gpu.sh
#
# Checks the GPU path against the plain one, and times it with the shipped weights and at the reference size.
# It needs torch, numpy, safetensors, pillow, pydantic, tqdm, typer, rich and the test tools. With PyAV it checks NVENC too.
set -uo pipefail
source deployments/use-wheels.sh
status=0
python3 -m pytest -q -rs --noconftest -m cuda tests/inference/test_cuda.py tests/training/test_updates.py || status=1
for tier in cpu reference; do
  python3 -m agora_ray bench --tier "$tier" --device cuda --seconds 0.5 --json || status=1
done
exit "$status"
