FROM {{ image }}
RUN {% if not packages %}command -v git || {% endif %}(apt-get update && apt-get install -y --no-install-recommends git {{ packages | join(" ") }})
RUN "$(command -v python{{ python }} || command -v python3)" -m venv /env
ENV PATH=/env/bin:$PATH VIRTUAL_ENV=/env COMMITARENA_ENV=/env PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1 TZ=UTC LANG=C.UTF-8
ADD repo.tar {{ repository }}/
COPY requirements.txt install.sh /tmp/
RUN bash /tmp/install.sh
WORKDIR {{ cwd }}
