"""Take secrets out of text that is going to be shown or passed on."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

REMOVED = "********"
# Looking for a shorter value in other text would remove ordinary words.
SHORTEST = 6
# A key, option or variable with one of these in its name has a secret for a value.
NAME = (
    r"passw|passphrase|secret|token|credential|auth|api[-_]?key"
    r"|access[-_]?key|private[-_]?key|cookie|username|_(?:pass|pwd|key)\b"
)
# Nothing says where a value without quotes ends, so it takes the rest of its line.
_VALUE = "|".join(
    (
        r"""(?s:'{3}.*?(?:'{3}|\Z)|"{3}.*?(?:"{3}|\Z))""",
        r"""(?:"(?:\\.|[^"\\\n])*"|'(?:''|[^'\n])*')(?=[\s,;)}\]]|\Z)""",
        r"""(?:["'][^\n]*|[|>][-+\d]*[ \t\r]*|\r?)(?:\n+[ \t][^\n]*)+""",
        r"[^\n]+",
    )
)
# A secret's name and its value. "Cannot authenticate:" and "Unauthorized:" are followed by a cause instead.
ASSIGNMENT = rf"""(?i)((?:{NAME})[\w.-]{{0,40}}(?<!authenticate)(?<!authorized)\\*["']?[ \t]*[=:][ \t]*)(?:{_VALUE})"""
_PATTERNS = (
    (r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----).*?(?:-----END [A-Z ]+-----|\Z)", rf"\1 {REMOVED}"),
    (r"(://)[^\s/:@\[]{1,200}:(?!\d+\b)[^\n\"'/]{1,200}@", rf"\1{REMOVED}@"),
    (r"(://)(?:[^\s/:@]{0,200}:(?!\d+/)[^\s\"']{1,2000}|[^\s/]{1,2000})@", rf"\1{REMOVED}@"),
    (r"(://)[^\s/:@\[]{1,200}:(?!\d+\b)[^\n\"'@]{1,200}@", rf"\1{REMOVED}@"),
    (r"(?<![\w./:%+-])[\w.%+-]{1,200}:(?!//)[^\s\"'@]{1,200}@(?!sha256)", f"{REMOVED}@"),
    (r"(?i)(\bAuthorization[\"']?[ \t]*[=:][ \t]*)[^\n]+", rf"\1{REMOVED}"),
    (r"(\bKey:[^,\s]{1,200}, ?Value:)[^}\n]*", rf"\1{REMOVED}"),
    (r"""(://[^\s?"']{1,2000}\?)[^\s"']+""", rf"\1{REMOVED}"),
    (r"(?i)\b(Bearer|Basic)[ \t]+[\w.~+/=-]{8,}", rf"\1 {REMOVED}"),
    (r"\beyJ[\w.-]{16,}|\bnvapi-[\w-]{16,}|\bK10[0-9a-f]{20,}\S*", REMOVED),
    (ASSIGNMENT, rf"\1{REMOVED}"),
    (rf"(?i)(--[\w-]{{0,40}}(?:{NAME})[\w-]{{0,40}}[ \t]+)(?=[^\s-])(?:{_VALUE})", rf"\1{REMOVED}"),
)
_URL_SECRETS = (
    # Where a URL stands alone, its password may hold anything, and its scheme may be missing.
    r"\A\s*(?:[\w+.-]+://)?([^\s/:@\[]*:(?!//|\d+/|\s).*)@(?!sha256:)[^@\s]*\s*\Z",
    r"://([^\s/:@]*:[^\s/]+)@",
    r"(?i)https?://([^\s/]+)@",
    r"""(?i)https?://[^\s?"']{1,2000}\?([^\s"']+)""",
)


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """Return the text without what looks like a secret, and without the `known` ones that were found elsewhere."""
    text = without(text, known)
    for pattern, replacement in _PATTERNS:
        text = re.sub(pattern, replacement, text)
    return text


def without(text: str, known: Iterable[str]) -> str:
    """Return the text without these secrets, also where the blanks in one were changed or folded."""
    for value in sorted(filter(str.strip, known), key=len, reverse=True):
        text = re.sub(r"\s+".join(map(re.escape, value.split())), REMOVED, text)
    return text


def of_urls(text: str) -> set[str]:
    """Return the logins, passwords and queries of the URLs in a text, in the forms in which a tool may quote them."""
    found = {each for pattern in _URL_SECRETS for each in re.findall(pattern, text)}
    forms = {form for each in found for part in (each, each.partition(":")[2]) for form in (part, unquote(part))}
    short_logins = {f"{each}@" for each in found if len(each) < SHORTEST}
    return {form for form in forms if len(form) >= SHORTEST} | short_logins
