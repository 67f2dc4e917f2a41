set -e
{% for name, value in variables.items() %}
export {{ name }}={{ value | quoted }}
{% endfor %}
pip install --no-cache-dir {{ "--no-deps " if pinned }}{% for index in indexes %}--extra-index-url {{ index | quoted }} {% endfor %}-r /tmp/requirements.txt
{% if build_tools %}
pip install --no-cache-dir --upgrade {{ build_tools | map("quoted") | join(" ") }}
{% endif %}
cd {{ repository }}
{{ git_init }}
{% for folder in install %}
pip install --no-cache-dir {{ "--no-deps " if pinned }}-e {{ ("./" + folder) | quoted }}
{% endfor %}
cd {{ cwd | quoted }}
[ -f src/__init__.py ] || echo "$PWD/src" > "$(python -c 'import site; print(site.getsitepackages()[0])')/project.pth"
{{ setup }}
