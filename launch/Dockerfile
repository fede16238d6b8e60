FROM python:3.14-slim
# cuda13 needs NVIDIA's driver 580 or later. The others are cuda, for CUDA 12, and tpu.
ARG EXTRA=cuda13
# GKE mounts the driver's libraries here, and leaves it to the image to look for them.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
WORKDIR /imgcls
# The libraries first, so that a change of code does not install them again.
# Without a file in the package, the install would not put this folder on Python's path.
COPY pyproject.toml README.md tested-versions.txt ./
RUN mkdir imgcls configs && touch imgcls/__init__.py && pip install --no-cache-dir -c tested-versions.txt -e ".[$EXTRA]"
COPY launch/common.py launch/pod.py launch/
COPY imgcls imgcls
COPY configs configs
ENTRYPOINT ["python", "-m", "imgcls"]
