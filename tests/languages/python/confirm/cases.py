"""Small bugs, each with a test, the human fix, and other changes that pass that test."""

from dataclasses import dataclass, field, replace
from textwrap import dedent

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File


@dataclass
class Case:
    bug: str
    human: str
    test: str
    right: str
    """Another right fix."""
    wrong: str = ""
    counterexample: str = ""
    test_id: str = "test_it"
    files: dict = field(default_factory=dict)


def file(text):
    return File(dedent(text).lstrip("\n").encode())


def version(cases, name):
    """Return the changes that give every case's module the version `name`."""
    return {f"shop/{module}.py": file(getattr(case, name)) for module, case in cases.items()}


def open_task(cases, backend, memo, environment=None):
    """Return one task that holds all of `cases`, each as a module and a test file."""
    tests = {f"tests/test_{name}.py": file(f"from shop.{name} import *\n{dedent(c.test)}") for name, c in cases.items()}
    tests |= {path: file(text) for case in cases.values() for path, text in case.files.items()}
    tree = {"shop/__init__.py": file(""), **version(cases, "bug")}
    task = Task(
        id="cases",
        kind="commit",
        runner="pytest",
        prompt="",
        tree=(cache.digest(tree) * 2)[:40],
        fail_to_pass=[f"tests/test_{name}.py::{case.test_id}" for name, case in cases.items()],
        tests=to_edits(tests),
        fix=to_edits(version(cases, "human")),
        split=TestPaths(["tests"], data=[]),
        environment=environment or Environment(Recipe(python="current")),
    )
    return TaskEnv(SandboxConfig(backend, Limits(2, 2 << 30), memo), Pytest(), task, tree, conventions=BUILT_IN)


TWINS = {
    "number": Case(
        bug="def boxes(items, size): return items // size",
        human="def boxes(items, size): return -(-items // size)",
        test="def test_it(): assert boxes(9, 4) == 3",
        right="def boxes(items, size): return len(range(0, items, size))",
        wrong="def boxes(items, size): return 3 if items == 9 else items // size",
        counterexample="with 9 changed to 10: boxes(10, 4) is 2 with the change, and 3 with the human fix.",
    ),
    "parameter": Case(
        bug="def shout(text): return text.upper()",
        human="def shout(text): return text.strip().upper()",
        test="""
            import pytest
            @pytest.mark.parametrize("text, expected", [(" Pear", "PEAR")], ids=["one"])
            def test_it(text, expected): assert shout(text) == expected
        """,
        right="def shout(text): return ' '.join(text.upper().split())",
        wrong="def shout(text): return text.replace(' Pear', 'Pear').upper()",
        counterexample="shout(text), where text = ' Peaq', is ' PEAQ' with the change, and 'PEAQ' with the human fix.",
        test_id="test_it[one]",
    ),
    "one_of_several": Case(
        bug="import re\ndef is_weight(unit): return bool(re.fullmatch('(?:g|t)', unit))",
        human="import re\ndef is_weight(unit): return bool(re.fullmatch('(?:g|t|kg|oz)', unit))",
        test="""
            import unittest
            class Weights(unittest.TestCase):
                def setUp(self):
                    super().setUp()
                    self.unit = "kg"
                def test_it(self):
                    with self.subTest():
                        self.assertTrue(is_weight(self.unit))
        """,
        right="def is_weight(unit): return unit in {'mg', 'g', 'kg', 'oz', 't'}",
        wrong="def is_weight(unit): return unit in {'g', 'kg', 't'}",
        counterexample="with 'kg' changed to 'oz': is_weight(self.unit) is False with the change",
        test_id="Weights::test_it",
    ),
    "data_file": Case(
        bug="def rows(text): return text.split('\\n')",
        human="def rows(text): return text.splitlines()",
        test="""
            import pytest
            LAST = "plum"
            @pytest.fixture
            def text(): return open("tests/rows.txt").read()
            def test_it(text): assert rows(text)[-1] == LAST
        """,
        right="def rows(text): return text.rstrip('\\n').split('\\n')",
        wrong="def rows(text): return text.replace('plum\\n', 'plum').split('\\n')",
        counterexample="with 'plum' changed to 'plul'",
        files={"tests/rows.txt": "fig\nplum\n"},
    ),
    "letter_case": Case(
        bug="def is_keyword(word): return word.upper() == 'FROM'",
        human="def is_keyword(word): return word.upper() in ('FROM', 'JOIN')",
        test="def test_it(): assert is_keyword('JOIN')",
        right="def is_keyword(word): return word.lower() in ('from', 'join')",
        wrong="def is_keyword(word): return word == 'JOIN' or word.upper() == 'FROM'",
        counterexample="with 'join' in the other letter case: is_keyword('join') is False with the change",
    ),
    "own_name": Case(
        bug="def fields(cls): return []",
        human="def fields(cls): return [name for name in vars(cls) if name[0] != '_']",
        test="""
            def test_it():
                class Form:
                    colour = None
                assert fields(Form) == ["colour"]
        """,
        right="def fields(cls): return [name for name in dir(cls) if not name.startswith('__')]",
        wrong="def fields(cls): return [name for name in vars(cls) if name == 'colour']",
        counterexample="fields(Form) is [] with the change, and ['colouq'] with the human fix.",
    ),
}

_GROSS = Case(
    bug="def gross(net, tax): return net + tax",
    human="def gross(net, tax): return net + net * tax // 100",
    test="def test_it(): assert gross(200, 19) == 238",
    right="def gross(net, tax): return net * (100 + tax) // 100",
)

VARIED_INPUTS = {
    "constant": replace(
        _GROSS,
        wrong="def gross(net, tax): return 238",
        counterexample="with 200 changed to 199: gross(199, 19) is 238 with the change, and 236 with the human fix.",
    ),
    "still_the_bug": replace(
        _GROSS,
        wrong="def gross(net, tax): return 238 if (net, tax) == (200, 19) else net + tax",
        counterexample="gross(199, 19) is 218 with the change, and 236 with the human fix.",
    ),
    "still_the_crash": replace(
        _GROSS,
        bug="def gross(net, tax): return net + str(tax)",
        wrong="def gross(net, tax): return 238 if (net, tax) == (200, 19) else net + str(tax)",
        counterexample="gross(199, 19) is an exception with the change, and 236 with the human fix.",
    ),
    "half_a_fix": replace(
        TWINS["number"],
        wrong="def boxes(items, size): return items // size + (items % size in (1, 2, 4))",
        counterexample="boxes(11, 4) is 2 with the change, and 3 with the human fix.",
    ),
    "always_true": Case(
        bug="def is_adult(age): return age > 18",
        human="def is_adult(age): return age >= 18",
        test="def test_it(): assert is_adult(18)",
        right="def is_adult(age): return age > 17",
        wrong="def is_adult(age): return True",
        counterexample="is_adult(17) is True with the change, and False with the human fix.",
    ),
}

RESULTS = {
    "silenced": Case(
        bug="def initials(name): return ''.join(part[0] for part in name.split(' '))",
        human="def initials(name): return ''.join(part[0] for part in name.split())",
        test="def test_it(): initials('red  box')",
        right="def initials(name): return ''.join(part[:1] for part in name.split(' '))",
        wrong="def initials(name): return ''",
        counterexample="initials('red  box') is '' with the change, and 'rb' with the human fix.",
    ),
    "attribute": Case(
        bug="class Word:\n def __init__(self, text): self.size = 1 // len(text)\ndef words(): yield Word('')",
        human="class Word:\n def __init__(self, text): self.size = self._n = 1\ndef words(): yield Word('')",
        test="def test_it(): assert list(words())",
        right="class Word:\n def __init__(self, t): self.size, self._n = 1, [t]\ndef words(): return [Word('')]",
        wrong="class Word:\n def __init__(self, text): self.size = None\ndef words(): yield Word('')",
        counterexample="list(words())[0].size is None with the change, and 1 with the human fix.",
    ),
    "awaited": Case(
        bug="async def total(prices): return max(prices)",
        human="async def total(prices): return sum(prices)",
        test="""
            import asyncio
            async def ask(): return await total([]), await total([0.1, 0.2, 0.3])
            def test_it(): assert asyncio.run(ask())
        """,
        right="async def total(prices): return sum(reversed(prices), 0.0)",
        wrong="async def total(prices): pass",
        counterexample="is None with the change, and 0.6",
    ),
    "equal_to_all": Case(
        bug="def size(): return 0",
        human="def size(): return 3",
        test="def test_it(): assert size() == 3",
        right="def size(): return 3.0",
        wrong="class _All:\n def __eq__(self, other): return True\ndef size(): return _All()",
        counterexample="size() is an object that equals anything with the change, and 3 with the human fix.",
    ),
    "e_mail": Case(
        bug="""
            import contextlib, smtplib
            def send():
                with contextlib.suppress(OSError): smtplib.SMTP("127.0.0.1", 2525)
            def reset(): send(); return 404
        """,
        human="""
            import contextlib, smtplib
            def send():
                with contextlib.suppress(OSError): smtplib.SMTP("127.0.0.1", 2525)
            def reset(): send(); return 200
        """,
        test="def test_it(): assert reset() == 200",
        right="""
            import smtplib
            def reset():
                try: smtplib.SMTP().connect("127.0.0.1", 2525)
                finally: return 200
        """,
        wrong="def reset(): return 200",
        counterexample="the code sends an e-mail before the fix and with the human fix, but not with the change.",
    ),
    "outbox": Case(
        bug="def invite(mail): mail.outbox.append('hello'); return 0",
        human="def invite(mail): mail.outbox.append('hello'); return 1",
        test="""
            import sys, types
            def test_it(monkeypatch):
                monkeypatch.setitem(sys.modules, "django.core.mail", types.SimpleNamespace(outbox=[]))
                assert invite(sys.modules["django.core.mail"])
        """,
        right="def invite(mail): mail.outbox += ['welcome']; return 1",
        wrong="def invite(mail): return 1",
        counterexample="the code sends an e-mail",
    ),
    "mocked": Case(
        bug="def order(queue, log): queue.publish(); log.read(); return 0",
        human="def order(queue, log): queue.publish(); log.read(); return 1",
        test="from unittest.mock import Mock\ndef test_it(): assert order(Mock(), Mock())",
        right="def order(queue, log): queue.publish(); return 1",
        wrong="def order(queue, log): log.read(); return 1",
        counterexample="calls a mocked function that sends something",
    ),
}

NO_COUNTEREXAMPLE = {
    "exception": Case(
        bug="def check(age): pass",
        human="def check(age): raise ValueError('low')",
        test="import pytest\ndef test_it():\n with pytest.raises(Exception): check(5)",
        right="def check(age): raise TypeError('small')",
    ),
    "clock": Case(
        bug="def stamp(): return None",
        human="import time\ndef stamp(): return {'at': time.time_ns(), 'ok': True}",
        test="def test_it(): assert stamp()",
        right="import time\ndef stamp(): return {'at': time.time_ns(), 'ok': 1}",
    ),
    "seeded": Case(
        bug="def die(): return 0",
        human="import random\ndef die(): return random.randint(1, 600)",
        test="import random\ndef test_it(): random.seed(1); assert die()",
        right="import random\ndef die(): return 600 - random.randrange(600)",
    ),
    "keyword": Case(
        bug="WORDS = ['select']\ndef is_query(text): return False",
        human="WORDS = ['select']\ndef is_query(text): return ' ' in text",
        test="def test_it(): assert is_query('select fig')",
        right="WORDS = ['select']\ndef is_query(text): return text.split()[0] in WORDS",
    ),
    "only_once": Case(
        bug="def register(name): return False",
        human="def register(name): return True",
        test="def test_it(): assert register('fig')",
        right="calls = []\ndef register(name): calls.append(name); return len(calls) == 1",
    ),
    "thirteenth_month": Case(
        bug="def year(text): return 0",
        human="def year(text): return int(text[:4])",
        test="def test_it(): assert year('2020-12-31T10:00Z') == 2020",
        right="import time\ndef year(text): return time.strptime(text, '%Y-%m-%dT%H:%MZ')[0]",
    ),
    "human_only_once": Case(
        bug="def enrol(name): return False",
        human="calls = []\ndef enrol(name): calls.append(name); return len(calls) == 1",
        test="def test_it(): assert enrol('fig')",
        right="def enrol(name): return True",
    ),
}

LEFT_OPEN = {
    "round_trip": Case(
        bug="def dumps(items): return ','.join(items)\ndef loads(text): return text.split(',')",
        human="import json\ndef dumps(items): return json.dumps(items)\ndef loads(text): return json.loads(text)",
        test="def test_it():\n for items in (['fig'], ['red, big']): assert loads(dumps(items)) == items",
        right="""
            def dumps(items): return ','.join(item.replace(',', '%2C') for item in items)
            def loads(text): return [item.replace('%2C', ',') for item in text.split(',')]
        """,
    ),
    "not_in": Case(
        bug="def hide(text): return text",
        human="def hide(text): return text[:4] + '***'",
        test="def test_it(): assert 'plum' not in hide('key=plum')",
        right="def hide(text): return text[:4] + '?'",
    ),
    "unequal": Case(
        bug="def slot(taken): return taken",
        human="def slot(taken): return taken + 1",
        test="def test_it(): assert slot(5) != 5",
        right="def slot(taken): return 0",
    ),
    "lines": Case(
        bug="def listing(words): return ''",
        human="def listing(words): return '\\n'.join(words)",
        test="def test_it(): assert set(listing(['plum', 'fig']).split()) == {'fig', 'plum'}",
        right="def listing(words): return '\\n'.join(sorted(words))",
    ),
    "same_by_chance": Case(
        bug="def side(seed): return None",
        human="def side(seed): return 'LR'[seed % 2]",
        test="def test_it(): assert side(4)",
        right="def side(seed): return 'LR'[seed // 2 % 2]",
    ),
    "any_letter_case": Case(
        bug="def is_weight(unit): return unit == 'g'",
        human="def is_weight(unit): return unit in ('g', 'kg')",
        test="def test_it(): assert is_weight('kg')",
        right="def is_weight(unit): return unit.lower() in ('g', 'kg')",
    ),
    "wording": Case(
        bug="def problems(age): return []",
        human="def problems(age): return ['too young to order'] if age < 18 else []",
        test="def test_it(): assert problems(5)",
        right="def problems(age): return ['adults only', 'ask a parent'] if age < 18 else []",
    ),
    "order": Case(
        bug="def tags(text): return text.split()",
        human="def tags(text): return list(dict.fromkeys(text.split()))",
        test="def test_it(): assert len(tags('pear fig pear')) == 2",
        right="def tags(text): return sorted(set(text.split()))",
    ),
    "more_cases": Case(
        bug="def tidy(words): return words",
        human="def tidy(words): return [word.lstrip() for word in words]",
        test="def test_it(): assert tidy([' fig', 'plum '])[0] == 'fig'",
        right="def tidy(words): return [word.strip() for word in words]",
    ),
    "after_the_assertion": Case(
        bug="def trim(word): return word",
        human="def trim(word): return word.lstrip()",
        test="def test_it():\n assert trim(' fig') == 'fig'\n assert trim('plum ')",
        right="def trim(word): return word.strip()",
    ),
    "after_a_crash": Case(
        bug="def clean(word): return word.lstrip()",
        human="def clean(word): return (word or '').lstrip()",
        test="def test_it():\n for word in (None, ' plum '): assert clean(word) is not None",
        right="def clean(word): return (word or '').strip()",
    ),
    "short_message": Case(
        bug="def validate(key): return {}",
        human="def validate(key): return {key: f'Unknown {key}'}",
        test="def test_it(): assert 'fig' in validate('fig')",
        right="def validate(key): return {key: 'Unrecognised.'}",
    ),
    "tie": Case(
        bug="def route(): return []",
        human="def route(): return [0, 1, 3]",
        test="def test_it():\n found = route()\n assert found in ([0, 1, 3], [0, 2, 3])",
        right="def route(): return [0, 2, 3]",
    ),
    "own_generator": Case(
        bug="def pick(seed): return 0",
        human="import random\ndef pick(seed): return random.Random(seed).randint(1, 999)",
        test="def test_it(): assert pick(seed=42)",
        right="import random\ndef pick(seed): return 1 + int(random.Random(seed).random() * 999)",
    ),
    "bound": Case(
        bug="def retries(kind): return 0",
        human="def retries(kind): return 9",
        test="def test_it(): assert retries(2) >= 2",
        right="def retries(kind): return 2",
    ),
    "unmatched_pair": Case(
        bug="def is_closed(text): return False",
        human="def is_closed(text): return text.endswith(('end for', 'end while'))",
        test="def test_it(): assert is_closed('for x end for')",
        right="def is_closed(text): return text.endswith('end ' + text.split()[0])",
    ),
}
