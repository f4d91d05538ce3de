#!/bin/bash
#SBATCH --ntasks=64 --cpus-per-task=1 --mem-per-cpu=2G --time=02:00:00
# A sweep under Slurm, with a worker on each core. The cache outlives the job, so submitting it again resumes.
source .venv/bin/activate
export OFFRAMP_CACHE=$HOME/offramp-cache PJRT_NPROC=1 OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1
address=tcp://$(hostname):8786

dask scheduler --host "$(hostname)" --no-dashboard &
srun dask worker "$address" --nthreads 1 --no-dashboard &
sleep 20
offramp sweep city.toml --vary rsu.range_m=150,250,350 --seeds 100 --cluster "$address" --out sweep
