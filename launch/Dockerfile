FROM python:3.12-slim
ARG EXTRA=cuda
WORKDIR /imgcls
# The libraries first, so that a change of code does not install them again.
COPY pyproject.toml README.md tested-versions.txt ./
RUN mkdir imgcls configs && pip install --no-cache-dir -c tested-versions.txt -e ".[$EXTRA]"
COPY imgcls imgcls
COPY configs configs
ENTRYPOINT ["python", "-m", "imgcls"]
