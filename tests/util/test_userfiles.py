"""A user's file gives the same text, however it was saved."""

import pytest

from pytest_commitarena import load_tasks
from pytest_commitarena.errors import InputError
from pytest_commitarena.util import userfiles
from tests.support.repos import write

SAVED = [
    ("shift_jis", "端数の箱が数えられません。"),
    ("shift_jis", "Fix `clamp`: 下限が無視される"),
    ("cp1251", "Неполная коробка не считается."),
    ("gbk", "未装满的箱子没有被计算。"),
    ("cp949", "상자 개수가 잘못 계산됩니다."),
    ("cp1252", "`clamp` doesn’t use “low” – fix it."),  # noqa: RUF001
    ("cp1252", "Naïve dates cost £5. Reported by José"),
    ("utf-16", "端数の箱 🐛"),
    ("utf-8-sig", "Größe"),
    ("utf-8", "\x1b[31mFAILED\x1b[0m test_a"),
    ("utf-8", "%PDF-1.4 is refused"),
    ("utf-8", '<meta charset="windows-1251"> Ошибка'),
    ("utf-8", "1 +AGE- 2 ~{ab~}"),
    pytest.param("utf-8", "log\n" * 100_000 + "é", id="late accent"),
    ("utf-8", ""),
]


@pytest.mark.parametrize(("encoding", "text"), SAVED)
def test_the_text_is_read(tmp_path, encoding, text):
    (tmp_path / "task.md").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert userfiles.read_text(tmp_path / "task.md") == text


@pytest.mark.parametrize(
    "data",
    [b"PK\x03\x04\x14\x00\x06\x00\x08\x00\xdf\xa4\xd2\x6c", "Größe".encode("utf-16")[:-1]],
    ids=["docx", "cut short"],
)
def test_a_task_whose_problem_is_no_text_is_refused(tmp_path, data):
    write(tmp_path, {"task.md": data, "test.sh": "false\n", "repo_snapshot/a.py": ""})
    with pytest.raises(InputError, match=r"task\.md cannot be read as text\. Save it as UTF-8"):
        load_tasks(tmp_path)
