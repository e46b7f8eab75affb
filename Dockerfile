# One image for workers, the monitor, the dashboard and Flower. Jobs bring their packages, or find
# them here:
#   docker compose build --build-arg PACKAGES="scikit-learn torch"
ARG PYTHON=3.11
FROM python:${PYTHON}-slim

COPY pyproject.toml constraints.txt README.md /src/
COPY tasks_pkg /src/tasks_pkg
COPY workers /src/workers
COPY scheduler /src/scheduler
COPY hydra_plugins /src/hydra_plugins
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[flower,s3]" && rm -r /src

ARG PACKAGES=""
RUN if [ -n "$PACKAGES" ]; then pip install --no-cache-dir $PACKAGES; fi

RUN useradd --create-home --uid 1000 jobyard && install -d -o jobyard -m 700 /state
USER jobyard
WORKDIR /home/jobyard
ENV JOBYARD_HOME=/state
CMD ["jobyard", "worker"]
