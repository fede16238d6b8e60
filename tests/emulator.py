"""gcp-storage-emulator on a port of loopback, with the header that TensorStore needs and that it leaves out."""

import sys
import threading

from gcp_storage_emulator import server
from gcp_storage_emulator.handlers import objects

download = objects.download


def download_with_generation(request, response, storage, *arguments, **keywords):
    download(request, response, storage, *arguments, **keywords)
    if response.status < 300:
        stored = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = stored["generation"]


if __name__ == "__main__":
    objects.download = download_with_generation
    for _, methods in server.HANDLERS:
        methods.update({name: download_with_generation for name, handler in methods.items() if handler is download})
    server.create_server("127.0.0.1", int(sys.argv[1]), in_memory=True, default_bucket="bucket").start()
    threading.Event().wait()
