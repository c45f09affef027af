"""Unicode is always read. Text in a code page is read rightly, or refused with the cause."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postharvest.errors import InputError
from postharvest.files.text import decode_text

CHINESE = "批次 含水率 正面 A组 梨 萎凋 温度℃ 葉片 堃"
CHINESE_THAT_IS_ALSO_UTF8 = "叶片 叶位 图 时 一 pH值"
WESTERN = "humidité année T(°C) µm Größe Rückseite año MATURAÇÃO secção m² ±0.1 € l’eau"


def outcome(words, encoding):
    text = f"id,{','.join(words)}\r\n1,2\r\n"
    try:
        return "right" if decode_text("a.csv", text.encode(encoding)) == text else f"garbled: {words}"
    except InputError as error:
        return "refused" if "encoding of a.csv" in str(error) and "CSV UTF-8" in str(error) else str(error)


def outcomes(vocabulary, encoding):
    return {outcome(words, encoding) for size in (1, 2) for words in combinations(vocabulary.split(), size)}


@pytest.mark.parametrize(("vocabulary", "encoding"), [(CHINESE, "gbk"), (WESTERN, "cp1252")])
def test_a_word_or_two_in_a_code_page_is_never_garbled(vocabulary, encoding):
    assert outcomes(vocabulary, encoding) == {"right", "refused"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_always_read(encoding):
    assert outcomes(f"{CHINESE} {WESTERN} влажность вес wilgotność α É لح ҶƬ", encoding) == {"right"}


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff"), max_size=12))
def test_any_valid_utf8_is_read_as_utf8(word):
    assert outcome([word], "utf-8") == "right"


@pytest.mark.parametrize("word", CHINESE_THAT_IS_ALSO_UTF8.split())
def test_gbk_that_is_also_utf8_is_settled_by_another_word(word):
    assert outcome(["批次", word], "gbk") == "right"


@pytest.mark.parametrize(
    ("word", "encoding", "shown"), [("année", "cp1252", "ann閑"), ("влажность", "cp1251", "âëà")]
)
def test_a_doubtful_word_is_shown(word, encoding, shown):
    with pytest.raises(InputError, match=shown):
        decode_text("a.csv", f"id,{word}\n1,2\n".encode(encoding))


def test_gbk_rows_added_to_a_utf8_file_are_refused():
    with pytest.raises(InputError, match="encoding"):
        decode_text("a.csv", "id,note\n1,a\n".encode("utf-8-sig") + "2,上部\n".encode("gbk"))
