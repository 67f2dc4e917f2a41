#!/bin/bash
# Put the tests back, run them, and exit with 0 only if every test that is asked for passed.
here=$(cd "$(dirname "$0")" && pwd)
{% for name, value in variables.items() %}
export {{ name }}={{ value | quoted }}
{% endfor %}
restore_tests() {
    cd {{ repository }} || exit 1
    find . \( -name conftest.py -o -name pytest.ini -o -name .pytest.ini -o -name pytest.toml -o -name sitecustomize.py \
        -o -name '*.pyc' \) -delete
    rm -rf --{% for folder in test_folders %} {{ folder | quoted }}{% endfor %}

    tar -xf "$here/tests.tar" || exit 1
}
restore_tests
{% for folder in compiled %}
pip install --no-index --no-deps --no-build-isolation -e {{ ("./" + folder) | quoted }} || exit 1
{% endfor %}
cd {{ cwd | quoted }} || exit 1
{% for service in services %}
bash -c {{ service | quoted }} || exit 1
{% endfor %}
{% if migrate %}
bash -ec {{ migrate | quoted }} || exit 1
(restore_tests) || exit 1
{% endif %}
{% if is_folder %}
{% if settings %}
export PYTEST_ADDOPTS="-c "{{ settings | quoted }}" $PYTEST_ADDOPTS"
{% endif %}
cd .. && tar -xf "$here/check.tar" && exec ./test.sh
{% else %}
python -I -S "$here/commitarena_recorder/supervisor.py" < "$here/job.json" | python -I -S "$here/outcomes.py" "$here/wanted.json"
{% endif %}
