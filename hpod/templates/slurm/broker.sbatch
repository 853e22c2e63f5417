#!/bin/bash
# The hpod broker as a job, for clusters that allow no service on a login node. Arguments go to
# `hpod broker start`. HPOD_HOME must be a folder that all nodes share: workers and commands that use the
# same folder then follow the broker from node to node.
#
#     HPOD_HOME=/scratch/$USER/hpod sbatch broker.sbatch
#
#SBATCH --job-name=hpod-broker
#SBATCH --dependency=singleton
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=1-00:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@180
#SBATCH --open-mode=append
#SBATCH --output=hpod-broker-%j.log
set -u
: "${HPOD_HOME:?Set HPOD_HOME to a folder that all nodes share.}"

# Slurm does not requeue a job at its time limit, so the warning before the limit does that.
stopping="" requeue="" broker=""
stop() {
    stopping=yes
    [[ -n $broker ]] && kill -TERM "$broker" 2>/dev/null
}
trap stop TERM
trap 'requeue=yes; stop' USR1

hpod broker start --foreground --host 0.0.0.0 "$@" &
broker=$!
[[ -n $stopping ]] && stop

# A trapped signal ends `wait` early, while MongoDB is still closing its files.
while kill -0 "$broker" 2>/dev/null; do
    wait "$broker"
done
wait "$broker"
status=$?

if [[ -n $requeue ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
