#!/usr/bin/env bash
# Usage, from a checkout: deployments/train-on-gpu.sh FOLDER [MINUTES]
#
# Trains the shipped bundle for MINUTES more (default 7) and copies the result to FOLDER. Each run goes on from the
# last. The first also records captures and runs check-gpu.sh, so give it fewer minutes.
# It needs torch, numpy, safetensors, pillow, typer, rich and the test tools, but nothing that serves.
set -euo pipefail
folder=${1:?give a folder for the bundle}
minutes=${2:-7}
work=${WORK:-runs/gpu}
device=${DEVICE:-cuda}
agora() { python3 -m agora_ray "$@"; }

if [ ! -f "$work/minutes" ]; then
  # New seeds on every machine, so that training never meets the same episodes again.
  first=$(date +%s)
  seq "$first" $((first + $(nproc) - 1)) | OPENBLAS_NUM_THREADS=1 xargs -P 0 -I SEED \
    python3 -m agora_ray record cinderkeep --out "$work/captures" --episodes "${EPISODES:-120}" --seed SEED >/dev/null
  # A fault here is worth reading, but not worth the training time.
  [ "$device" = cpu ] || deployments/check-gpu.sh || true
  echo 0 >"$work/minutes"
fi

total=$(awk -v more="$minutes" '{ print $1 + more }' "$work/minutes")
agora train "$work/captures" --out "$work/bundle" --from agora_ray/bundle/cinderkeep --device "$device" \
  --minutes "$total" --no-logs
echo "$total" >"$work/minutes"

mkdir -p "$folder"
find "$work/bundle" -type f ! -name 'checkpoint.*' -exec cp {} "$folder" \;
