#!/usr/bin/env bash
# run.sh SECONDS: train both models in this time, in the directory into which pack.sh's archives were extracted.
set -u
root=$(cd "$(dirname "$0")/../.." && pwd) python=${PYTHON:-python3}
start=$(date +%s) end=$((start + $1)) vae_end=$((start + ${VAE_SECONDS:-200}))
export RUN_DIRECTORY=$root/run ASSET_DIRECTORY=$root/assets KIT_FILE=$root/assets/kit.npz
export PYTHONPATH=$root/site:$root/src:$root/recipes/objects:$root/recipes/city
export OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TOKENIZERS_PARALLELISM=false HF_HUB_OFFLINE=1
export PYTHONUNBUFFERED=1 PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
mkdir -p "$RUN_DIRECTORY"/{weights,queues,logs,overrides}
cd "$root/recipes/gpu" || exit
for wheel in "$root"/wheels/*.whl; do "$python" -m zipfile -e "$wheel" "$root/site"; done
"$python" assets.py unpack || exit

run_producer() {
  until [ "$(date +%s)" -ge "$end" ]; do
    timeout $((end - $(date +%s) + 1)) nice "$python" produce.py "$1" "$(date +%s%N)" >>"$RUN_DIRECTORY/logs/produce.log" 2>&1
  done
}

train_network() { # job, deadline, further options. A job that fails resumes from its last weights.
  local job_start=$(date +%s)
  until "$python" train.py "$1" "$job_start" "${@:2}" >>"$RUN_DIRECTORY/logs/$1.log" 2>&1; do
    [ "$(date +%s)" -lt "$2" ] || break
  done
}

get_deadline() { echo $((vae_end + (end - vae_end) * $1 / 100)); } # at a percentage of the denoisers' time

for model in objects objects objects objects objects objects city city city city; do run_producer $model & done
(
  for job in {objects,city}-{0,1}-vae; do train_network "$job" $vae_end & done
  for model in objects city; do
    for job in $model-{0,1}-denoiser; do train_network "$job" $vae_end --dry-run; done &
  done
  wait
)
# Five processes share the GPU, so that they hide one another's host time.
train_network objects-0-denoiser $end &
train_network objects-1-denoiser $end &
train_network city-0-denoiser "$(get_deadline 92)" &
(
  train_network city-1-denoiser "$(get_deadline 68)"
  train_network city-2-denoiser "$(get_deadline 88)"
  train_network city-1-vae $end --decoder
) &
train_network objects-1-painter "$(get_deadline 42)"
train_network objects-2-denoiser "$(get_deadline 70)"
train_network objects-0-vae "$(get_deadline 75)" --decoder
train_network city-0-vae "$(get_deadline 81)" --decoder
train_network objects-1-vae $end --decoder
wait
