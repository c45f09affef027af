"""The text in a file that a person saved."""

import math
import re
from codecs import BOM_UTF8

from postharvest.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_EVERYDAY_GBK = rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]"  # punctuation, and the 3,755 commonest characters
# Nearly any bytes fit a code page: Windows-1252's année is GBK's ann閑. So a file read in one is refused
# unless it shows a Chinese character outside a Latin word, or else no long run of accented letters.
_SIGNS_OF_CODE_PAGE = {
    "gb18030": rb"(?<![a-zA-Z])%s|%s(?![a-zA-Z])" % (_EVERYDAY_GBK, _EVERYDAY_GBK),
    "cp1252": rb"(?s)\A(?!.*[\x80-\xff]{4})",
}
_FIX = 'Save it as "CSV UTF-8" or .xlsx in Excel, or as UTF-8 in Notepad.'


def decode_text(name: str, data: bytes) -> str:
    from charset_normalizer import from_bytes

    fitting = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # The library's own ranking takes UTF-8's MATURAÇÃO for Chinese, so the order above decides.
    decoded = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    text = str(decoded or "").lstrip("\ufeff")
    if decoded is None or len(re.findall(r"[\x00-\x08\x0e-\x19]", text[:2000])) > 5:
        raise InputError(f"{name} is not text that can be read. {_FIX}")
    sign = _SIGNS_OF_CODE_PAGE.get(decoded.encoding)
    if sign and (data.startswith(BOM_UTF8) or not re.search(sign, data)):
        word = next(re.finditer(r"[a-zA-Z]{0,12}[^\x00-\x7f]\w{0,12}", text))[0]
        raise InputError(
            f"The encoding of {name} cannot be told for sure, and its text may be garbled ('{word}'). {_FIX}"
        )
    return text
