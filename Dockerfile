FROM python:3.11-slim AS build
WORKDIR /source
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY streams streams
RUN python -m venv /opt/kubetide && /opt/kubetide/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/kubetide /opt/kubetide
ENV PATH=/opt/kubetide/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["kubetide"]
CMD ["--help"]
