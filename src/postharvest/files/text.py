"""The text in a file that a person saved."""

import re

from postharvest.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_EVERYDAY_GBK = rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]"  # punctuation, and the 3,755 commonest characters
# A few Chinese or accented words fit several encodings: GBK's 叶片 is UTF-8's ҶƬ, and Windows-1252's année is
# GBK's ann閑. These say what the bytes must show for the text to be believed. They choose no encoding.
_BELIEVED = {
    "utf_8": rb"[\x80-\xa0\xe0-\xff]|[a-z][\xc3-\xc5]|[\xc3-\xc5].[a-z]|\xc2[\xa3\xa5\xb0-\xbe]|\xce\xbc",
    "gb18030": rb"(?<![a-zA-Z])%s|%s(?![a-zA-Z])" % (_EVERYDAY_GBK, _EVERYDAY_GBK),
    "cp1252": rb"(?s)\A(?!.*[\x80-\xff]{4})",
}


def decode_text(name: str, data: bytes) -> str:
    from charset_normalizer import from_bytes

    fitting = from_bytes(data, cp_isolation=_ENCODINGS, threshold=10.0, preemptive_behaviour=False)
    # There are too few words for the library's ranking by language, so the order above decides.
    decoded = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    text = str(decoded or "").lstrip("\ufeff")
    fix = 'Save it as "CSV UTF-8" or .xlsx in Excel, or as "UTF-8 with BOM" in Notepad.'
    if decoded is None or len(re.findall(r"[\x00-\x08\x0e-\x19]", text[:2000])) > 5:
        raise InputError(f"{name} is not text that can be read. {fix}")
    believed = decoded.bom or text.isascii() or re.search(_BELIEVED.get(decoded.encoding, b""), data)
    if not believed or (data.startswith(b"\xef\xbb\xbf") and not decoded.bom):
        word = next(re.finditer(r"[a-zA-Z]{0,12}[^\x00-\x7f]\w{0,12}", text))[0]
        raise InputError(
            f"The encoding of {name} cannot be told for sure, and its text may be garbled ('{word}'). {fix}"
        )
    return text
