#!/bin/bash
# An array of hpod workers. Arguments go to `hpod worker`, and sbatch's own options override those below:
#
#     HPOD_BROKER=~/worker.invite sbatch --array=0-15 --gres=gpu:4 workers.sbatch --device-sharing
#
#SBATCH --job-name=hpod-worker
#SBATCH --array=0-3
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=4G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@180
#SBATCH --open-mode=append
#SBATCH --output=hpod-worker-%A_%a.log
set -u

# Slurm does not requeue a job at its time limit, so the warning before the limit ends the worker, and the
# job asks to be requeued.
stopping="" requeue="" worker=""
stop() {
    stopping=yes
    [[ -n $worker ]] && kill -TERM "$worker" 2>/dev/null
}
trap stop TERM
trap 'requeue=yes; stop' USR1

# When pre-emption leaves a grace time, Slurm signals only the job's steps. This one passes the warning on.
(srun --overlap --nodes=1 --ntasks=1 sleep infinity; (($? > 128)) && kill -USR1 $$) 2>/dev/null &

hpod worker --exit-when-idle "${HPOD_IDLE:-5m}" "$@" &
worker=$!
[[ -n $stopping ]] && stop

# A trapped signal ends `wait` early, while the worker is still saving its trials.
while kill -0 "$worker" 2>/dev/null; do
    wait "$worker"
done
wait "$worker"
status=$?

if [[ -n $requeue ]]; then
    # The last task's SLURM_JOB_ID names the whole array.
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
