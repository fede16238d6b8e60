"""Submit imgcls to Slurm. Shortly before the time limit it saves, and the job is queued again.

python launch/slurm.py --nodes 4 --gpus-per-node 8 --time 4:00:00 -- train imagenet_resnet50 --workdir runs/resnet

The nodes must see this working tree, this Python and the workdir at the same paths.
"""

import shlex

from common import ABORTED, IMGCLS, REQUEUE, TREE, add_parts, parse, parser_for, run

# One task a node, which takes all of the job's GPUs there. With several tasks, each takes those that it is shown.
SCRIPT = """\
#!/bin/bash
export PYTHONPATH={tree}${{PYTHONPATH:+:$PYTHONPATH}}
{meeting}
srun --label --wait=120 bash -c "$task" imgcls {command}
status=$?
# srun gives its tasks' greatest status. 143 is a task that was signalled before it listened.
if [[ " {again} 143 " == *" $status "* ]] && ((${{SLURM_RESTART_COUNT:-0}} < {restarts})); then
  scontrol requeue "{job}"
fi
exit $status
"""
PROCESSES = """\
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
address=$(scontrol show node "$first" | grep -o 'NodeAddr=[^ ]*')
export IMGCLS_COORDINATOR=${address#*=}:$((20000 + SLURM_JOB_ID % 10000))
task='IMGCLS_PROCESS=$SLURM_PROCID IMGCLS_PROCESSES=$SLURM_NTASKS exec "$@"'\
"""
PARTS = """task='IMGCLS_PART=$SLURM_ARRAY_TASK_ID IMGCLS_PARTS={parts} exec "$@"'"""


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--gpus-per-node", help="by default, all that come with a whole node")
    parser.add_argument("--time", required=True, help="the limit of each turn, as sbatch writes it")
    parser.add_argument("--warning", type=int, default=120, help="seconds before the limit at which to save")
    parser.add_argument("--restarts", type=int, default=100, help="how often the job may be queued again")
    parser.add_argument("--sbatch", action="append", default=[], help="another option, as --sbatch=--partition=gpu")
    add_parts(parser, "jobs of an array, each on one node")
    options = parse(parser)
    if options.parts and options.nodes > 1:
        parser.error("each of a sweep's --parts has one node")
    script = SCRIPT.format(
        tree=shlex.quote(str(TREE)),
        command=shlex.join(IMGCLS + options.command),
        meeting=PARTS.format(parts=options.parts) if options.parts else PROCESSES,
        job="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" if options.parts else "$SLURM_JOB_ID",
        again=f"{REQUEUE} {ABORTED}",
        restarts=options.restarts,
    )
    command = ["sbatch", "--job-name=imgcls", f"--nodes={options.nodes}", "--ntasks-per-node=1"]
    command += [f"--array=0-{options.parts - 1}"] if options.parts else []
    command += [] if options.parts and options.gpus_per_node else ["--exclusive"]
    command += [f"--time={options.time}", f"--signal=TERM@{options.warning}", "--requeue", "--open-mode=append"]
    command += [f"--gpus-per-node={options.gpus_per_node}"] if options.gpus_per_node else []
    run(command + options.sbatch, options.dry_run, script)


if __name__ == "__main__":
    main()
