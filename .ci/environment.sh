# Sourced by the scripts that test on other platforms. Their environments are slow to build, so they
# are kept in $SDM_MAXENT_ENVIRONMENTS, and each run only brings them up to date.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONPATH
environments=${SDM_MAXENT_ENVIRONMENTS:-${XDG_CACHE_HOME:-$HOME/.cache}/sdm-maxent}

uv=$environments/uv/bin/uv
if [[ ! -x $uv ]]; then
    python3 -m venv "$environments/uv"
    "$environments/uv/bin/pip" install -qq uv
fi

# Install this checkout in the virtual environment of this name, and activate it.
activate() {
    local venv=$environments/$1
    shift
    "$uv" venv -q --allow-existing --python 3.11 "$venv"
    "$uv" pip install -q --compile-bytecode --python "$venv" -e ".[test]" "$@"
    source "$venv/bin/activate"
}
