import json
import re

import kubernetes_validate
import pytest

from tests.processes import AWKWARD, TREE, finished, launcher, stand_ins

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
TPU = ["--tpus=4", "--node=cloud.google.com/gke-tpu-topology=4x4"]


@pytest.mark.parametrize("hardware", [["--gpus=8", "--claim=data"], TPU])
def test_the_job_fits_the_published_schema_and_keeps_the_arguments(tmp_path, hardware):
    environment = stand_ins(
        tmp_path, docker="print(json.dumps(sys.argv[1:]))", kubectl="print(json.dumps(json.load(sys.stdin)))"
    )
    command = launcher("kubernetes", "run-1", "--image=registry.example/imgcls", "--hosts=4", *hardware, "--", *AWKWARD)
    build, push, applied = map(json.loads, finished(command, env=environment).stdout.splitlines())
    service, job = applied["items"]
    for item in (service, job):
        kubernetes_validate.validate(item, "1.33", strict=True)
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert [re.sub(r"\$\$|\$\(.*?\)", "$", each) for each in container["args"]] == AWKWARD  # as the kubelet reads them
    assert (build[-1], build[-2], push[-1]) == (str(TREE), f"--tag={container['image']}", container["image"])
    coordinator = next(each["value"] for each in container["env"] if each["name"] == "IMGCLS_COORDINATOR")
    assert coordinator.startswith(f"{job['metadata']['name']}-0.{service['metadata']['name']}:")

    job["spec"]["podFailurePolicy"]["rule"] = []
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(job, "1.33", strict=True)


def test_a_dry_run_needs_no_tools():
    shown = finished(launcher("kubernetes", "a", "--image=i", "--gpus=1", "--dry-run", "--", "train"), env={}).stdout
    assert '"completionMode": "Indexed"' in shown


def test_a_sweep_is_an_indexed_job_whose_pods_do_not_meet():
    command = launcher("kubernetes", "a", "--image=i", "--gpus=1", "--dry-run")
    shown = finished([*command, "--parts=3", "--", "sweep", "--workdir", "gs://b/sweep"]).stdout
    job = json.loads(shown[shown.index("{") :])["items"][1]
    kubernetes_validate.validate(job, "1.33", strict=True)
    variables = {each["name"]: each for each in job["spec"]["template"]["spec"]["containers"][0]["env"]}
    assert (job["spec"]["completions"], variables["IMGCLS_PARTS"]["value"]) == (3, "3")
    assert "valueFrom" in variables["IMGCLS_PART"]
    assert "IMGCLS_COORDINATOR" not in variables
    assert "needs --parts" in finished([*command, "--", "sweep"], 2).stderr
    assert "must share" in finished([*command, "--parts=3", "--", "sweep", "--workdir=runs/a"], 2).stderr
