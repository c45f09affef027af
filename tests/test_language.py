import ast
from pathlib import Path
from string import Formatter

import postharvest
from postharvest.language import catalogue, speaking, tr


def templates():
    for path in Path(postharvest.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            named = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("tr", "phrase")
            if named and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value


def fields(text):
    return {(name, form) for _, name, form, _ in Formatter().parse(text) if name}


def test_every_text_has_a_chinese_one_with_the_same_fields():
    chinese = catalogue("zh")
    assert sorted({text for text in templates() if not chinese.get(text)}) == []
    assert [text for text, translation in chinese.items() if fields(text) != fields(translation)] == []


def test_the_language_holds_only_inside_its_block():
    with speaking("zh"):
        assert tr("{column} is blank", column="day") == "day 为空"
    assert tr("{column} is blank", column="day") == "day is blank"
