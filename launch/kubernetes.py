"""Build this working tree into an image, and run it as an indexed Job with one pod a host.

python launch/kubernetes.py NAME --image REGISTRY/imgcls --hosts 2 --gpus 8 -- train CONFIG --workdir gs://bucket/run

Follow it with `kubectl logs -f job/NAME`, and remove it with `kubectl delete job,service NAME`.
"""

import argparse
import json
import re
import time
from typing import Any

from common import MISTAKE, REQUEUE, TREE, add_parts, parse, parser_for, run, setting

PORT = 1234


def literal(text: str) -> str:
    return text.replace("$", "$$")  # or Kubernetes would expand $(NAME)


def container(options: argparse.Namespace, image: str) -> dict[str, Any]:
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    meeting = {"IMGCLS_COORDINATOR": f"{options.name}-0.{options.name}:{PORT}", "IMGCLS_PROCESSES": str(options.hosts)}
    environment = {
        **({"IMGCLS_PARTS": str(options.parts)} if options.parts else meeting),
        "NO_GCE_CHECK": "false",
        **({"IMGCLS_CACHE": "/shared/imgcls-cache"} if options.claim else {}),
        **{name: literal(value) for name, value in options.env},
    }
    return {
        "name": "imgcls",
        "image": image,
        "args": list(map(literal, options.command)),
        "env": [
            {"name": "IMGCLS_PART" if options.parts else "IMGCLS_PROCESS", "valueFrom": index},
            *({"name": k, "value": v} for k, v in environment.items()),
        ],
        "ports": [
            {"containerPort": port} for port in (PORT, *([8471] if options.tpus else []))
        ],  # 8471 joins TPU hosts
        "resources": {"limits": {"google.com/tpu": options.tpus} if options.tpus else {"nvidia.com/gpu": options.gpus}},
        "volumeMounts": [{"name": "memory", "mountPath": "/dev/shm"}]
        + ([{"name": "shared", "mountPath": "/shared"}] if options.claim else []),
    }


def manifests(options: argparse.Namespace, image: str) -> dict[str, Any]:
    """When one pod stops, so do all. Each is replaced, and together they resume."""
    volumes = [{"name": "memory", "emptyDir": {"medium": "Memory"}}]
    volumes += [{"name": "shared", "persistentVolumeClaim": {"claimName": options.claim}}] if options.claim else []
    pod = {
        "subdomain": options.name,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 120,
        "serviceAccountName": options.service_account,
        "nodeSelector": dict(options.node),
        "containers": [container(options, image)],
        "volumes": volumes,
    }
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [REQUEUE]}},
        {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [MISTAKE]}},
    ]
    job = {
        "completionMode": "Indexed",
        "completions": options.hosts,
        "parallelism": options.hosts,
        "backoffLimit": options.restarts * options.hosts,
        "podFailurePolicy": {"rules": rules},
        "template": {"spec": pod},
    }
    service = {"clusterIP": "None", "selector": {"job-name": options.name}, "publishNotReadyAddresses": True}
    items = [
        {"apiVersion": version, "kind": kind, "metadata": {"name": options.name}, "spec": spec}
        for version, kind, spec in [("v1", "Service", service), ("batch/v1", "Job", job)]
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("name")
    parser.add_argument("--image", required=True, help="a repository to push to, without a tag")
    parser.add_argument("--hosts", type=int, default=1)
    each = parser.add_mutually_exclusive_group(required=True)
    each.add_argument("--gpus", type=int, help="for each host")
    each.add_argument("--tpus", type=int, help="chips for each host")
    parser.add_argument(
        "--node", action="append", default=[], type=setting, metavar="LABEL=VALUE", help="a node selector"
    )
    parser.add_argument("--env", action="append", default=[], type=setting, metavar="NAME=VALUE")
    parser.add_argument("--claim", help="a persistent volume claim to mount at /shared")
    parser.add_argument("--service-account", default="default")
    parser.add_argument("--restarts", type=int, default=20, help="after crashes and lost nodes; evictions do not count")
    add_parts(parser, "pods")
    options = parse(parser)
    if options.parts and options.hosts > 1:
        parser.error("each of a sweep's --parts has one host")
    shared = "gs://|/shared/" if options.claim else "gs://"
    if options.parts and not re.search(f"--workdir[= ]({shared})", " ".join(options.command)):
        parser.error("the pods of a sweep must share its --workdir: in gs://, or with --claim under /shared/")
    options.hosts = options.parts or options.hosts
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,50}[a-z0-9])?", options.name):
        parser.error("a name has at most 52 small letters, digits and dashes, and starts with a letter")
    for config in (each for each in options.command[1:2] if each.endswith(".py")):
        if not config.startswith("/shared/") and not (config.startswith("configs/") and (TREE / config).is_file()):
            parser.error("the image holds only the configs in configs/: give configs/NAME.py, or one under /shared/")
    image = f"{options.image}:{options.name}-{time.strftime('%Y%m%d-%H%M%S')}"  # a new tag, so no node runs an old tree
    build = ["docker", "build", "--platform=linux/amd64", f"--build-arg=EXTRA={'tpu' if options.tpus else 'cuda'}"]
    run([*build, f"--file={TREE / 'launch/Dockerfile'}", f"--tag={image}", str(TREE)], options.dry_run)
    run(["docker", "push", image], options.dry_run)
    run(["kubectl", "create", "--filename=-"], options.dry_run, json.dumps(manifests(options, image), indent=2) + "\n")


if __name__ == "__main__":
    main()
