"""Facts about widely used Python packages."""

TOOLS = (
    "ruff", "black", "isort", "flake8*", "pylint*", "pycodestyle", "pydocstyle", "yapf", "autopep8", "autoflake",
    "bandit", "safety", "codespell", "pyupgrade", "mypy", "pyright", "basedpyright", "pytype", "pyrefly", "ty",
    "types-*", "*-stubs", "*sphinx*", "mkdocs*", "furo", "myst-*", "pdoc*", "towncrier", "pre-commit*", "prek", "tox",
    "tox-*", "nox", "hatch", "poetry", "poetry-plugin-*", "pdm", "flit", "uv", "twine", "build", "pip-tools",
    "pip-audit", "bump*version", "check-manifest", "codecov", "coveralls", "ipython", "ipdb", "pdbpp", "jupyter",
    "jupyterlab", "notebook", "pytest-sugar", "pytest-watch*", "pytest-github-actions-annotate-failures", "asv",
)  # fmt: skip
"""Listed beside test dependencies, but not run by tests. One is installed only if a test imports it."""

IMPORT_NAMES = {
    "attr": ("attrs",),
    "bs4": ("beautifulsoup4",),
    "cv2": ("opencv-python-headless", "opencv-python"),
    "Crypto": ("pycryptodome",),
    "distutils": ("setuptools",),
    "factory": ("factory-boy",),
    "git": ("gitpython",),
    "MySQLdb": ("mysqlclient",),
    "OpenSSL": ("pyopenssl",),
    "PIL": ("pillow",),
    "pkg_resources": ("setuptools",),
    "psycopg2": ("psycopg2-binary", "psycopg2"),
    "rest_framework": ("djangorestframework",),
    "sklearn": ("scikit-learn",),
    "xdist": ("pytest-xdist",),
}
"""Where a module's name does not tell its package's."""

PREBUILT = {"psycopg2": "psycopg2-binary"}
"""For a package that must be compiled, its makers' package with the same modules that need not be."""

BUILD_PACKAGES = {
    "lxml": "libxml2-dev,libxslt1-dev",
    "mysqlclient": "default-libmysqlclient-dev,pkg-config",
    "psycopg-c": "libpq-dev",
    "psycopg2": "libpq-dev",
    "pycairo": "libcairo2-dev,pkg-config",
    "pycurl": "libcurl4-openssl-dev,libssl-dev",
    "pygraphviz": "libgraphviz-dev",
    "python-ldap": "libldap2-dev,libsasl2-dev",
}
"""The Debian packages that a package needs in order to be compiled."""

TEST_HELPERS = frozenset(
    {
        "mock",
        "hypothesis",
        "freezegun",
        "parameterized",
        "responses",
        "requests-mock",
        "nose",
        "setuptools",
        "six",
    }
    | {"pytest-asyncio", "pytest-mock", "pytz", "typing-extensions", "testfixtures", "pyfakefs", "packaging"}
)
"""Installed when a test imports them, though undeclared. No other name is guessed: it might be a stranger's."""

PLUGIN_SIGNS = {
    "pytest-cov": (r"--cov\b|--no-cov\b", ""),
    "pytest-xdist": (r"[\s'](?:-n ?(?:\d|auto|logical|')|--numprocesses|--dist\b)", ""),
    "pytest-asyncio": (r"asyncio[_-]mode", r"mark\.asyncio\b"),
    "pytest-mock": (r"mock_use_standalone_module", r"def test\w*\([^)]*\bmocker\b"),
    "pytest-timeout": (r"(?<!\w)timeout=|--timeout\b", r"mark\.timeout\b"),
    "pytest-benchmark": (r"--benchmark-", ""),
    "pytest-django": (r"django_settings_module|--ds\b|--reuse-db", r"mark\.django_db\b"),
    "pytest-env": (r"(?<!\w)env=", ""),
    "pytest-rerunfailures": (r"--reruns\b", ""),
    "pytest-socket": (r"--disable-socket", ""),
    "pytest-html": (r"--html\b", ""),
}
"""What shows that a plugin is needed: a pattern in pytest's settings, and one in the tests."""

RELEASES = {
    "3.7": (2018, 6),
    "3.8": (2019, 10),
    "3.9": (2020, 10),
    "3.10": (2021, 10),
    "3.11": (2022, 10),
    "3.12": (2023, 10),
    "3.13": (2024, 10),
    "3.14": (2025, 10),
    "3.15": (2026, 10),
}
"""The year and month of each Python's first release."""
