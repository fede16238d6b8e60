"""Google Cloud Storage: `gs://` paths, through etils and gcsfs."""

import functools
import os
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

from imgcls.runtime.errors import UserError

SCHEME = "gs://"


def is_remote(path: object) -> bool:
    return str(path).startswith(SCHEME)


def remote_path(url: object) -> Path:
    """It has the methods of a Path that files need. Objects are written whole or not at all."""
    from etils import epath

    _check_bucket(str(url).removeprefix(SCHEME).partition("/")[0])
    return cast(Path, epath.Path(str(url)))


@functools.cache
def filesystem() -> Any:
    """It also sets up the clients that Orbax, TensorStore and TFDS make for themselves."""
    os.environ.setdefault("NO_GCE_CHECK", "true")  # launchers set it to false where there is a metadata server
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    os.environ["EPATH_USE_TF"] = "0"
    import fsspec
    import google.auth

    if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
        os.environ.setdefault("TENSORSTORE_GCS_HTTP_URL", emulator)
        os.environ.setdefault("GOOGLE_AUTH_TOKEN_FOR_TESTING", "none")
    else:
        try:
            google.auth.default()
        except google.auth.exceptions.DefaultCredentialsError as error:
            raise UserError(
                "There are no credentials for gs://. Run `gcloud auth application-default login`, "
                "or on a machine of Google Cloud set NO_GCE_CHECK=false."
            ) from error
    # Listings are not cached, since other processes write too.
    fsspec.config.conf["gcs"] = {"token": "anon" if emulator else "google_default", "cache_timeout": 0}
    return fsspec.filesystem("gcs")


@functools.cache
def _check_bucket(bucket: str) -> None:
    client = filesystem()
    from gcsfs.retry import HttpError

    try:
        client.call("GET", f"b/{quote(bucket, safe='')}/o", maxResults=1)
    except (OSError, ValueError, HttpError) as error:
        raise UserError(f"The bucket {SCHEME}{bucket} does not exist, or cannot be listed: {error}") from error
