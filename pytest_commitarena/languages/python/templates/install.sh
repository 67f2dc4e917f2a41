set -e
{% for name, value in variables.items() %}
export {{ name }}={{ value | quoted }}
{% endfor %}
{% set with_uv = recipe.indexes or recipe.supplemental_indexes or requirements_manifest or tools_manifest %}
{% if with_uv %}
# pip cannot rank indexes, so uv installs the packages, with pip's settings.
scratch=$(mktemp -d)
pip install --no-cache-dir --target "$scratch" uv
uv=$(cd "$scratch" && python -c 'import uv; print(uv.find_uv_bin())')
pip_setting() { pip config get ":env:.$1" 2>/dev/null || pip config get "global.$1" 2>/dev/null || echo "$2"; }
indexes=({{ recipe.indexes | map("quoted") | join(" ") }})
indexes+=($(pip_setting extra-index-url) "$(pip_setting index-url https://pypi.org/simple)")
indexes+=({{ recipe.supplemental_indexes | map("quoted") | join(" ") }})
certificates=$(pip_setting cert "$SSL_CERT_FILE")
pip_install() {
    env ${certificates:+"SSL_CERT_FILE=$certificates"} UV_INSECURE_HOST="$(pip_setting trusted-host localhost)" \
        "$uv" pip install --no-cache --no-config "${indexes[@]/#/--index=}" --default-index="${indexes[-1]}" "$@"
}
{% else %}
pip_install() { pip install --no-cache-dir "$@"; }
{% endif %}
{% macro from_own_indexes(manifest) %}
{% if manifest %}
echo {{ manifest | quoted }} > "$scratch/pyproject.toml"
{% endif %}
{% endmacro %}
{% set named = '-r "$scratch/pyproject.toml" ' %}
{{ from_own_indexes(requirements_manifest) -}}
pip_install {{ "--no-deps " if pinned }}{{ named if requirements_manifest }}-r "$(dirname "$0")/requirements.txt"
{% if build_tools %}
{{ from_own_indexes(tools_manifest) -}}
pip_install {{ "--upgrade " if is_isolated }}{{ named if tools_manifest }}{{ build_tools | map("quoted") | join(" ") }}
{% endif %}
cd {{ repository }}
{{ git_init }}
{% for folder in recipe.install %}
pip_install {{ "--no-deps " if pinned }}{{ "--no-sources " if with_uv and pinned }}{{ "--no-build-isolation " if not is_isolated }}-e {{ ("./" + folder) | quoted }}
{% endfor %}
{% if with_uv %}
rm -rf "$scratch"
{% endif %}
cd {{ cwd | quoted }}
[ -f src/__init__.py ] || echo "$PWD/src" > "$(python -c 'import site; print(site.getsitepackages()[0])')/project.pth"
{{ recipe.setup or "" }}
