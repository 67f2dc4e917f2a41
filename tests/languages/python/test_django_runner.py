"""A Django project's own `TEST_RUNNER` prepares the tests, as it does under `manage.py test`."""

FILES = {
    "requirements.txt": "django>=4.2\n",
    "manage.py": "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')\n",
    "shop/__init__.py": "TAX = 1\n",
    "shop/settings.py": "SECRET_KEY = 'x'\nTEST_RUNNER = 'shop.running.Runner'\n",
    "shop/running.py": """
        from django.conf import settings
        from django.test.runner import DiscoverRunner
        class Runner(DiscoverRunner):
            def __init__(self, **options):
                settings.STEPS = ["created"]
                super().__init__(**options)
            def setup_test_environment(self, **options):
                super().setup_test_environment(**options)
                settings.STEPS.append("set up")
    """,
}
TEST = """
    import shop
    from django.conf import settings
    from django.test import SimpleTestCase
    class Tests(SimpleTestCase):
        def test_tax(self):
            self.assertEqual((shop.TAX, settings.STEPS), (2, ["created", "set up"]))
"""


def test_the_runners_settings_reach_the_tests_and_the_models_own_runs(repo, mined, attempt, server):
    repo.commit("Start", FILES)
    repo.commit("Fix", {"shop/__init__.py": "TAX = 2\n", "shop/test_tax.py": TEST})
    (task,) = mined(python=None).tasks
    assert attempt("echo TAX = 2 > shop/__init__.py; pytest -q", task=task).passed
    assert "1 passed in" in server.told("m")[0]
