"""Text that fits two encodings is read rightly, or refused with the cause."""

from itertools import combinations

import pytest

from postharvest.errors import InputError
from postharvest.files.text import decode_text

CHINESE = "批次 叶片 叶位 图 时 一 含水率 正面 pH值 梨 萎凋 温度℃"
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
    assert outcomes(f"{CHINESE} {WESTERN} влажность wilgotność", encoding) == {"right"}


def test_a_usual_chinese_header_is_read_and_a_lone_doubtful_word_is_shown():
    assert outcome(["批次", "叶片"], "gbk") == "right"
    with pytest.raises(InputError, match="ҶƬ"):
        decode_text("a.csv", "id,叶片\n1,2\n".encode("gbk"))


def test_gbk_rows_added_to_a_utf8_file_are_refused():
    with pytest.raises(InputError, match="encoding"):
        decode_text("a.csv", "id,note\n1,a\n".encode("utf-8-sig") + "2,上部\n".encode("gbk"))
