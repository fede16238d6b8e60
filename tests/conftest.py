import atexit
import os
import shutil
import tempfile

os.environ["NO_GCE_CHECK"] = "true"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # most tests spend their time compiling tiny networks
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of some hundred processes compiles the package again
os.environ["TFDS_DATA_DIR"] = tempfile.mkdtemp()  # TFDS reads it on import, which comes before any fixture

import jax
import numpy as np
import pytest
from hypothesis import settings

from imgcls.runtime import devices

atexit.register(shutil.rmtree, os.environ["TFDS_DATA_DIR"])
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_default_matmul_precision", "highest")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def mesh_of(count):
    return lambda: jax.sharding.Mesh(np.array(jax.devices()[:count]), (devices.BATCH_AXIS,))


@pytest.fixture(autouse=True, scope="session")
def _one_device_and_a_private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IMGCLS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(devices, "mesh", mesh_of(1))
        yield


@pytest.fixture(scope="module")
def _optimised():
    """For tests of the programs as users get them, and for those that compute a lot."""
    jax.config.update("jax_disable_most_optimizations", False)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")
        yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def use_devices(monkeypatch):
    def use(count):
        if jax.device_count() < count:
            pytest.skip(f"needs {count} devices")
        monkeypatch.setattr(devices, "mesh", mesh_of(count))

    return use
