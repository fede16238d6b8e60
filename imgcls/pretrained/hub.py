"""Files of the Hugging Face Hub, through its own client and cache. Only JSON and safetensors are ever fetched."""

from pathlib import Path

from imgcls.runtime.errors import UserError

PREFIX = "hf:"


def download(model: str, file: str, revision: str | None = None) -> Path | None:
    """A file of `hf:OWNER/NAME[@REVISION]`, if it has one so named. The name of its folder is the commit."""
    from huggingface_hub import errors, hf_hub_download

    name, _, wanted = model.removeprefix(PREFIX).partition("@")
    try:
        return Path(hf_hub_download(name, file, revision=revision or wanted or None))
    except errors.HFValidationError as error:
        raise UserError(f"{model} is not of the form hf:OWNER/NAME.") from error
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.LocalEntryNotFoundError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"{model} is not in this machine's cache, and cannot be downloaded. Check the name, use it once "
            f"while online, or give a folder of its files. The cause: {cause}"
        ) from error
    except errors.HfHubHTTPError as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"The Hub does not give {model}. It may be misspelt, private or gated. {cause}") from error
