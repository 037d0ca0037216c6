#!/usr/bin/env bash
# sbatch examples/cluster/slurm.sh, with mi-ray's environment active and from a folder that all nodes share.
# For one node, none of this is needed: `mi-ray run …` in the batch script starts its own Ray.
#SBATCH --job-name=mi-ray --nodes=2 --ntasks-per-node=1 --cpus-per-task=8 --gpus-per-node=1
#SBATCH --time=12:00:00 --requeue
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(16))')
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address="${nodes[0]}:6379"
resources=(--num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus "$SLURM_GPUS_ON_NODE" --block)

srun --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" ray start --head --port 6379 "${resources[@]}" &
for _ in $(seq 60); do
    ray health-check --address "$address" 2>/dev/null && break
    sleep 2
done
for node in "${nodes[@]:1}"; do
    srun --nodes=1 --ntasks=1 --nodelist="$node" ray start --address "$address" "${resources[@]}" &
done

# The batch script runs on the first node, beside the head. A requeued job resumes by itself.
mi-ray run infomin --address "$address" --out "$PWD/results/infomin"
